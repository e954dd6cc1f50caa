// Strings that hold numbers.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/numbers.h"
#include "server/commands/data_commands.h"
#include "server/commands/support/expiry_options.h"
#include "server/commands/support/string_options.h"
#include "server/core/call.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

void add_to_counter(Call& call, int64_t amount) {
  KeyCell cell = call.open(call[1], Type::kString);
  int64_t value = cell.exists() ? to_integer(string_of(cell.value())) : 0;
  if (__builtin_add_overflow(value, amount, &value))
    refuse("increment or decrement would overflow");
  cell.assign({Type::kString, Encoding::kPlain, NumberText(value)});
  call.changed(call[1], KeyEvent::kString, "incrby");
  call.reply().integer(value);
}

void string_incr(Call& call) { add_to_counter(call, 1); }
void string_decr(Call& call) { add_to_counter(call, -1); }
void string_incrby(Call& call) { add_to_counter(call, to_integer(call[2])); }

void string_decrby(Call& call) {
  const int64_t amount = to_integer(call[2]);
  if (amount == INT64_MIN) refuse("decrement would overflow");
  add_to_counter(call, -amount);
}

void string_incrbyfloat(Call& call) {
  KeyCell cell = call.open(call[1], Type::kString);
  const std::optional<long double> old =
      cell.exists() ? parse_long_double(string_of(cell.value())) : 0.0L;
  const std::optional<long double> amount = parse_long_double(call[2]);
  if (!old || !amount) refuse("value is not a valid float");
  if (!std::isfinite(*old + *amount)) refuse("increment would produce NaN or Infinity");
  const std::string sum = format_long_double(*old + *amount);
  cell.assign(make_string(call.keyspace().heap(), sum));
  call.changed(call[1], KeyEvent::kString, "incrbyfloat");
  call.log_as({"SET", call[1], sum, "KEEPTTL"});
  call.reply().bulk(sum);
}

// The options of INCREX. Numbers stay words until it is known of which kind they are.
struct BoundedIncrement {
  explicit BoundedIncrement(const Call& call) {
    using Timing = StringOptions::Timing;
    for (size_t i = 2; i < call.size(); ++i) {
      const auto takes = [&](std::string_view option, std::optional<std::string_view>& word) {
        if (!call.is(i, option) || word || i + 1 == call.size()) return false;
        word = call[++i];
        return true;
      };
      const bool untimed = timing.timing == Timing::kNone;
      if (takes("byfloat", amount)) {
        is_real = true;
        const std::optional<long double> number = parse_long_double(*amount);
        if (!number) refuse("Increment is not a valid float");
        if (std::isinf(*number)) refuse("BYFLOAT increment cannot be Infinity");
      } else if (takes("byint", amount)) {
        to_integer(*amount, "Increment is not an integer or out of range");
      } else if (call.is(i, "saturate") && !saturates) {
        saturates = true;
      } else if (call.is(i, "enx") && !keeps_expiry && timing.timing != Timing::kPersist) {
        keeps_expiry = true;
      } else if (call.is(i, "persist") && untimed && !keeps_expiry) {
        timing.timing = Timing::kPersist;
      } else if (!takes("lbound", least) && !takes("ubound", most) &&
                 !(untimed && timing.read_expiry(call, i))) {
        refuse_syntax();
      }
    }
  }

  std::optional<std::string_view> amount;
  std::optional<std::string_view> least;
  std::optional<std::string_view> most;
  StringOptions timing;
  bool is_real = false;
  bool saturates = false;
  bool keeps_expiry = false;  // If there is one.
};

// A long double holds every 64-bit integer and the sum of any two that is near their range.
long double to_counter_number(std::string_view word, bool is_real, std::string_view what) {
  if (!is_real) return to_integer(word, fmt::format("{} is not an integer or out of range", what));
  const std::optional<long double> number = parse_long_double(word);
  if (!number) refuse(fmt::format("{} is not a valid float", what));
  return *number;
}

void store_counter(Call& call, KeyCell& cell, const BoundedIncrement& options, int64_t expiry,
                   const std::string& text) {
  const bool timed = cell.exists() && cell.entry()->timed();
  const bool sets_expiry = options.timing.has_expiry() && !(options.keeps_expiry && timed);
  const bool persists = options.timing.timing == StringOptions::Timing::kPersist;
  if (sets_expiry && expiry <= call.now_ms() && !call.keyspace().replaying()) {
    if (cell.exists()) apply_key_expiry(call, call[1], *cell.entry(), expiry);
    return;
  }
  cell.assign(make_string(call.keyspace().heap(), text));
  call.changed(call[1], KeyEvent::kString, options.is_real ? "incrbyfloat" : "incrby");
  if (sets_expiry || (persists && timed)) {
    call.database().set_expiry(*cell.entry(), expiry);
    call.changed(call[1], KeyEvent::kGeneric, persists ? "persist" : "expire", 0);
  }
  log_as_set(call, call[1], text, sets_expiry || persists ? expiry : Database::kKeepExpiry);
}

void string_increx(Call& call) {
  const BoundedIncrement options(call);
  const bool is_real = options.is_real;
  const long double widest = is_real ? std::numeric_limits<long double>::max() : INT64_MAX;
  const long double least = options.least ? to_counter_number(*options.least, is_real, "LBOUND")
                                          : -widest - (is_real ? 0 : 1);
  const long double most =
      options.most ? to_counter_number(*options.most, is_real, "UBOUND") : widest;
  if (least > most) refuse("LBOUND can't be greater than UBOUND");
  if (options.keeps_expiry && !options.timing.has_expiry())
    refuse("ENX flag requires an expiration");
  const int64_t expiry = options.timing.expiry(call);

  KeyCell cell = call.open(call[1], Type::kString);
  const long double old =
      cell.exists() ? to_counter_number(string_of(cell.value()), is_real, "value") : 0;
  if (std::isinf(old)) refuse("value cannot be Infinity");
  const long double sum =
      old + to_counter_number(options.amount.value_or("1"), is_real, "Increment");
  const bool fits = std::isfinite(sum) && least <= sum && sum <= most;
  const bool stores = fits || options.saturates;
  const long double result = stores ? std::clamp(sum, least, most) : old;
  const long double applied = result - old;
  if (!std::isfinite(applied)) refuse("applied increment would be Infinity");
  if (!is_real && (applied > INT64_MAX || applied < INT64_MIN))
    refuse("applied increment would overflow");

  if (stores) store_counter(call, cell, options, expiry, format_long_double(result));
  Reply& reply = call.reply();
  reply.array(2);
  for (const long double number : {result, applied}) {
    if (!is_real) {
      reply.integer(static_cast<int64_t>(number));
    } else if (reply.resp3()) {
      reply.raw(fmt::format(",{}\r\n", format_long_double(number)));
    } else {
      reply.bulk(format_long_double(number));
    }
  }
}

}  // namespace

CommandFamily counters_commands() {
  constexpr uint32_t kGrows = kWrite | kDenyOom;
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyAccess | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"decr", string_decr, 2, kGrows | kFast, kAclString, {kUpdates}, "Takes one from a counter."},
    {"decrby", string_decrby, 3, kGrows | kFast, kAclString, {kUpdates}, "Takes an amount from a counter."},
    {"incr", string_incr, 2, kGrows | kFast, kAclString, {kUpdates}, "Adds one to a counter."},
    {"incrby", string_incrby, 3, kGrows | kFast, kAclString, {kUpdates}, "Adds an amount to a counter."},
    {"incrbyfloat", string_incrbyfloat, 3, kGrows | kFast, kAclString, {kUpdates}, "Adds a fraction to a counter."},
    {"increx", string_increx, -2, kGrows | kFast, kAclString, {kUpdates}, "Adds to a counter within bounds, and sets its expiry time."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
