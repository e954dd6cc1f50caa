// TTLs on hash fields, as in Redis 8. Whatever sets one is logged as HPEXPIREAT with the
// fields that got it, or as HDEL if it had already passed. Redis 7.4 and Valkey 9 can repeat both.

#include <fmt/core.h>

#include <vector>

#include "server/commands/support/hash_access.h"
#include "server/core/client.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

constexpr int64_t kLatestFieldExpiry = (int64_t{1} << 46) - 1;
constexpr int64_t kNoSuchField = -2;
constexpr int64_t kFieldHasNoTtl = -1;

int64_t to_field_expiry(const Call& call, std::string_view word, int64_t unit_ms, bool absolute) {
  const int64_t amount = to_integer(word);
  if (amount < 0) refuse("invalid expire time, must be >= 0");
  const int64_t base = absolute ? 0 : call.now_ms();
  if (amount > (kLatestFieldExpiry - base) / unit_ms) {
    refuse(fmt::format("invalid expire time in '{}' command", call.name()));
  }
  return base + amount * unit_ms;
}

// Reads FIELDS and what belongs to it, at `index`, which is left at the last of those words.
void read_field_list(const Call& call, size_t& index, size_t stride, std::string_view bad_count,
                     Arguments& fields) {
  if (!fields.empty()) refuse("FIELDS keyword specified multiple times");
  if (index + 1 == call.size()) call.refuse_arity();
  const size_t words = to_integer_in(call[++index], 1, INT32_MAX, bad_count) * stride;
  if (words >= call.size() - index) refuse("wrong number of arguments");
  fields = call.words().subspan(index + 1, words);
  index += words;
}

// For a command that takes no option.
Arguments only_field_list(const Call& call) {
  if (!call.is(2, "fields"))
    refuse("Mandatory argument FIELDS is missing or not at the right position");
  const size_t count =
      to_integer_in(call[3], 1, INT64_MAX, "Number of fields must be a positive integer");
  if (count != call.size() - 4)
    refuse("The `numfields` parameter must match the number of arguments");
  return call.words().subspan(4);
}

// Gives fields one new expiry time, or none, and then reports and logs what came of it.
class FieldRetiming {
 public:
  FieldRetiming(Call& call, KeyCell& cell, int64_t expiry)
      : call_(call),
        cell_(cell),
        expiry_(expiry),
        // The log and the primary say by themselves when a field goes.
        deletes_(expiry != kNoExpiry && expiry <= call.now_ms() && !call.client().is_replayed()) {}

  bool deletes() const { return deletes_; }

  // Requires that the field exists.
  void apply(std::string_view name) {
    if (deletes_) {
      HashEditor(cell_).erase(name);
    } else {
      HashEditor(cell_).set_expiry(name, expiry_);
    }
    names_.push_back(name);
  }

  void finish() {
    if (names_.empty()) return;
    const NumberText expiry(expiry_);
    const NumberText count(static_cast<int64_t>(names_.size()));
    std::vector<std::string_view> effect{"HDEL", cell_.key()};
    if (deletes_) {
      hash_shrank(call_, cell_, names_.size());
    } else if (expiry_ == kNoExpiry) {
      effect = {"HPERSIST", cell_.key(), "FIELDS", count};
      call_.changed(cell_.key(), KeyEvent::kHash, "hpersist", names_.size());
    } else {
      effect = {"HPEXPIREAT", cell_.key(), expiry, "FIELDS", count};
      call_.changed(cell_.key(), KeyEvent::kHash, "hexpire", names_.size());
    }
    if (!deletes_) call_.database().schedule_field_expiry(cell_);
    effect.insert(effect.end(), names_.begin(), names_.end());
    call_.log_as(effect);
  }

 private:
  Call& call_;
  KeyCell& cell_;
  int64_t expiry_;
  bool deletes_;
  std::vector<std::string_view> names_;
};

bool field_condition_holds(std::string_view condition, int64_t old, int64_t expiry) {
  if (condition == "nx") return old == kNoExpiry;
  if (condition == "xx") return old != kNoExpiry;
  if (condition == "gt") return old != kNoExpiry && expiry > old;
  return condition != "lt" || old == kNoExpiry || expiry < old;
}

template <int64_t kUnitMs, bool kAbsolute>
void field_expire(Call& call) {
  KeyCell cell = call.open(call[1], Type::kHash);
  const int64_t expiry = to_field_expiry(call, call[2], kUnitMs, kAbsolute);
  Arguments names;
  std::string condition;
  bool conflicts = false;
  for (size_t i = 3; i < call.size(); ++i) {
    if (call.is(i, "fields")) {
      if (names.empty() && i + 2 >= call.size())
        refuse("FIELDS requires at least numfields and one field argument");
      read_field_list(call, i, 1, "Parameter `numFields` should be greater than 0", names);
    } else if (call.is(i, "nx") || call.is(i, "xx") || call.is(i, "gt") || call.is(i, "lt")) {
      conflicts = conflicts || (!condition.empty() && !call.is(i, condition));
      condition = to_lower(call[i]);
    } else {
      refuse(fmt::format("unknown argument: {}", call[i]));
    }
  }
  if (names.empty()) refuse("missing FIELDS argument");
  if (conflicts) refuse("Multiple condition flags specified");

  call.database().expire_fields(cell, names, 1);
  FieldRetiming retiming(call, cell, expiry);
  call.reply().array(names.size());
  for (const std::string_view name : names) {
    const std::optional<HashView::Found> field = LiveHash(call, cell.value()).find(name);
    const bool applies = field && field_condition_holds(condition, field->expires_at, expiry);
    if (applies) retiming.apply(name);
    call.reply().integer(!field ? kNoSuchField : !applies ? 0 : retiming.deletes() ? 2 : 1);
  }
  retiming.finish();
}

template <int64_t kUnitMs, bool kAbsolute>
void field_time(Call& call) {
  // The type is checked before the arguments, which say which fields to delete if expired.
  const Entry* entry = call.database().peek(call[1]);
  if (entry != nullptr && entry->type() != Type::kHash) refuse_wrong_type();
  const Arguments names = only_field_list(call);
  const LiveHash hash = read_hash(call, call[1], names);
  call.reply().array(names.size());
  for (const std::string_view name : names) {
    const std::optional<HashView::Found> field = hash.find(name);
    if (!field || field->expires_at == kNoExpiry) {
      call.reply().integer(field ? kFieldHasNoTtl : kNoSuchField);
    } else if (field->expires_at <= call.now_ms()) {
      call.reply().integer(kNoSuchField);  // As in Redis, a millisecond before it goes.
    } else {
      call.reply().integer((field->expires_at - (kAbsolute ? 0 : call.now_ms()) + kUnitMs - 1) /
                           kUnitMs);
    }
  }
}

void field_persist(Call& call) {
  KeyCell cell = call.open(call[1], Type::kHash);
  const Arguments names = only_field_list(call);
  call.database().expire_fields(cell, names, 1);
  FieldRetiming retiming(call, cell, kNoExpiry);
  call.reply().array(names.size());
  for (const std::string_view name : names) {
    const std::optional<HashView::Found> field = LiveHash(call, cell.value()).find(name);
    const bool applies = field && field->expires_at != kNoExpiry;
    if (applies) retiming.apply(name);
    call.reply().integer(applies ? 1 : field ? kFieldHasNoTtl : kNoSuchField);
  }
  retiming.finish();
}

void field_get_and_delete(Call& call) {
  KeyCell cell = call.open(call[1], Type::kHash);
  const Arguments names = only_field_list(call);
  call.database().expire_fields(cell, names, 1);
  std::vector<std::string_view> effect{"HDEL", call[1]};
  call.reply().array(names.size());
  for (const std::string_view name : names) {
    reply_field_value(call.reply(), LiveHash(call, cell.value()).find(name));
    if (HashEditor(cell).erase(name)) effect.push_back(name);
  }
  if (effect.size() == 2) return;
  hash_shrank(call, cell, effect.size() - 2);
  call.log_as(effect);
}

// The arguments of HGETEX and HSETEX.
struct FieldOptions {
  FieldOptions(const Call& call, bool sets) {
    const std::string_view timeless = sets ? "KEEPTTL" : "PERSIST";
    for (size_t i = 2; i < call.size(); ++i) {
      const bool in_seconds = call.is(i, "ex") || call.is(i, "exat");
      const bool absolute = call.is(i, "exat") || call.is(i, "pxat");
      if (call.is(i, "fields")) {
        read_field_list(call, i, sets ? 2 : 1, "invalid number of fields", fields);
      } else if (in_seconds || absolute || call.is(i, "px") || call.is(i, timeless)) {
        if (expiry)
          refuse(fmt::format("Only one of EX, PX, EXAT, PXAT or {} arguments can be specified",
                             timeless));
        if (call.is(i, timeless)) {
          expiry = sets ? HashEditor::kKeepExpiry : kNoExpiry;
        } else {
          if (++i == call.size()) refuse("missing expire time");
          expiry = to_field_expiry(call, call[i], in_seconds ? 1000 : 1, absolute);
        }
      } else if (sets && (call.is(i, "xx") || call.is(i, "nx"))) {
        if (key_must_exist == call.is(i, "nx")) refuse_syntax();
        key_must_exist = call.is(i, "xx");
      } else if (sets && (call.is(i, "fxx") || call.is(i, "fnx"))) {
        if (must_exist) refuse("Only one of FXX or FNX arguments can be specified");
        must_exist = call.is(i, "fxx");
      } else {
        refuse(fmt::format("unknown argument: {}", call[i]));
      }
    }
    if (fields.empty()) refuse("missing FIELDS argument");
  }

  Arguments fields;
  std::optional<int64_t> expiry;
  std::optional<bool> must_exist;
  std::optional<bool> key_must_exist;
};

void field_get_and_expire(Call& call) {
  KeyCell cell = call.open(call[1], Type::kHash);
  const FieldOptions options(call, false);
  call.database().expire_fields(cell, options.fields, 1);
  FieldRetiming retiming(call, cell, options.expiry.value_or(kNoExpiry));
  call.reply().array(options.fields.size());
  for (const std::string_view name : options.fields) {
    const std::optional<HashView::Found> field = LiveHash(call, cell.value()).find(name);
    reply_field_value(call.reply(), field);
    if (field && options.expiry &&
        (*options.expiry != kNoExpiry || field->expires_at != kNoExpiry)) {
      retiming.apply(name);
    }
  }
  retiming.finish();
}

void field_set_and_expire(Call& call) {
  const FieldOptions options(call, true);
  const Arguments pairs = options.fields;
  KeyCell cell = open_hash(call, call[1], pairs, 2);
  if (options.key_must_exist == !cell.exists()) return call.reply().integer(0);
  for (size_t i = 0; options.must_exist && i < pairs.size(); i += 2) {
    if (LiveHash(call, cell.value()).find(pairs[i]).has_value() != *options.must_exist)
      return call.reply().integer(0);
  }

  const int64_t expiry = options.expiry.value_or(kNoExpiry);
  const bool keeps = expiry == HashEditor::kKeepExpiry;
  for (size_t i = 0; i < pairs.size(); i += 2)
    HashEditor(cell).set(pairs[i], pairs[i + 1], keeps ? expiry : kNoExpiry);
  call.changed(call[1], KeyEvent::kHash, "hset", pairs.size() / 2);
  call.reply().integer(1);

  // Without the conditions, which have held. Redis does not know NX and XX.
  const NumberText count(static_cast<int64_t>(pairs.size() / 2));
  std::vector<std::string_view> effect{"HSET", call[1]};
  if (keeps) effect = {"HSETEX", call[1], "KEEPTTL", "FIELDS", count};
  effect.insert(effect.end(), pairs.begin(), pairs.end());
  call.log_as(effect);
  if (keeps) return;
  FieldRetiming retiming(call, cell, expiry);
  for (size_t i = 0; expiry != kNoExpiry && i < pairs.size(); i += 2) retiming.apply(pairs[i]);
  retiming.finish();
}

}  // namespace

CommandFamily hash_expire_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"hexpire", field_expire<1000, false>, -6, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Makes fields expire after some seconds."},
    {"hpexpire", field_expire<1, false>, -6, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Makes fields expire after some milliseconds."},
    {"hexpireat", field_expire<1000, true>, -6, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Makes fields expire at a Unix time in seconds."},
    {"hpexpireat", field_expire<1, true>, -6, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Makes fields expire at a Unix time in milliseconds."},
    {"httl", field_time<1000, false>, -5, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the seconds that fields have left."},
    {"hpttl", field_time<1, false>, -5, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the milliseconds that fields have left."},
    {"hexpiretime", field_time<1000, true>, -5, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the expiry times of fields as Unix times in seconds."},
    {"hpexpiretime", field_time<1, true>, -5, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the expiry times of fields as Unix times in milliseconds."},
    {"hpersist", field_persist, -5, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Removes the expiry times of fields."},
    {"hgetdel", field_get_and_delete, -5, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Gives the values of fields, and deletes them."},
    {"hgetex", field_get_and_expire, -5, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Gives the values of fields, and changes their expiry times."},
    {"hsetex", field_set_and_expire, -6, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Sets fields together with their expiry time."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
