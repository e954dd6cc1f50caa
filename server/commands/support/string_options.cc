#include "server/commands/support/string_options.h"

#include <array>

#include "common/numbers.h"
#include "server/commands/support/digests.h"
#include "server/commands/support/expiry_options.h"

namespace cowbell {

std::optional<ValueCondition> ValueCondition::named(std::string_view name,
                                                    std::string_view operand) {
  const auto is = [name](std::string_view option) { return equals_ignoring_case(name, option); };
  const bool by_digest = is("ifdeq") || is("ifdne");
  if (!by_digest && !is("ifeq") && !is("ifne")) return std::nullopt;
  return ValueCondition{is("ifeq") || is("ifdeq"), by_digest, operand};
}

bool ValueCondition::holds_for(std::string_view bytes) const {
  if (!by_digest) return (bytes == operand) == wants_equal;
  if (operand.size() != 16) refuse("must be exactly 16 hexadecimal characters");
  return equals_ignoring_case(digest_of_string(bytes), operand) == wants_equal;
}

bool StringOptions::read_expiry(const Call& call, size_t& index) {
  const Timing named = call.is(index, "ex")     ? Timing::kEx
                       : call.is(index, "px")   ? Timing::kPx
                       : call.is(index, "exat") ? Timing::kExAt
                       : call.is(index, "pxat") ? Timing::kPxAt
                                                : Timing::kNone;
  if (named == Timing::kNone || index + 1 == call.size()) return false;
  if (timing != Timing::kNone && timing != named) return false;
  timing = named;
  amount = call[++index];
  return true;
}

StringOptions StringOptions::read(const Call& call, size_t first, Syntax syntax) {
  const bool stores = syntax != Syntax::kGetEx;
  const Timing timeless = stores ? Timing::kKeep : Timing::kPersist;
  StringOptions options;
  std::optional<ValueCondition>& condition = options.condition;
  for (size_t i = first; i < call.size(); ++i) {
    if (options.read_expiry(call, i)) continue;
    if (stores && call.is(i, "nx") && !options.only_if_present && !condition) {
      options.only_if_missing = true;
    } else if (stores && call.is(i, "xx") && !options.only_if_missing && !condition) {
      options.only_if_present = true;
    } else if (syntax == Syntax::kSet && call.is(i, "get")) {
      options.returns_old = true;
    } else if (call.is(i, stores ? "keepttl" : "persist") && !options.has_expiry()) {
      options.timing = timeless;
    } else {
      if (syntax != Syntax::kSet || i + 1 == call.size()) refuse_syntax();
      const auto named = ValueCondition::named(call[i], call[i + 1]);
      if (!named || options.only_if_missing || options.only_if_present) refuse_syntax();
      if (condition && (condition->wants_equal != named->wants_equal ||
                        condition->by_digest != named->by_digest)) {
        refuse_syntax();
      }
      condition = named;
      ++i;
    }
  }
  return options;
}

int64_t StringOptions::expiry(const Call& call) const {
  if (!has_expiry()) return timing == Timing::kKeep ? Database::kKeepExpiry : kNoExpiry;
  constexpr std::array kForms{kInSeconds, kInMilliseconds, kAtSecond, kAtMillisecond};
  return to_key_expiry(call, amount, kForms[size_t(timing) - size_t(Timing::kEx)], 1);
}

void log_as_set(Call& call, std::string_view key, std::string_view bytes, int64_t expiry) {
  if (expiry == kNoExpiry) return call.log_as({"SET", key, bytes});
  if (expiry == Database::kKeepExpiry) return call.log_as({"SET", key, bytes, "KEEPTTL"});
  call.log_as({"SET", key, bytes, "PXAT", NumberText(expiry)});
}

}  // namespace cowbell
