#include <algorithm>
#include <cmath>

#include "common/numbers.h"
#include "server/commands/support/digests.h"
#include "server/commands/support/expiry_options.h"
#include "server/commands/support/string_options.h"
#include "server/core/command.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

// Returns whether there was one.
bool reply_with_string(Call& call, std::string_view key) {
  const std::optional<Value> value = call.read(key, Type::kString);
  value ? call.reply().bulk(string_of(*value)) : call.reply().null();
  return value.has_value();
}

// Returns false if a condition prevented it.
bool store_string(Call& call, std::string_view key, std::string_view bytes,
                  const StringOptions& options = {}) {
  const int64_t expiry =
      options.timing == StringOptions::Timing::kNone ? kNoExpiry : options.expiry(call);
  if (options.returns_old) reply_with_string(call, key);
  Database& database = call.database();
  const uint64_t hash = database.table().hash(key);
  Entry* old = database.peek(hash, key);
  if (old != nullptr ? options.only_if_missing : options.only_if_present) return false;

  if (options.condition) {
    if (old != nullptr && old->type() != Type::kString) refuse_wrong_type();
    if (old != nullptr ? !options.condition->holds_for(string_of(old->value()))
                       : options.condition->wants_equal) {
      return false;
    }
  }
  if (old != nullptr) call.replacing(database, key, Type::kString);
  database.put(hash, old, key, make_string(call.keyspace().heap(), bytes), expiry);
  call.changed(key, KeyEvent::kString, "set");
  if (options.has_expiry()) call.changed(key, KeyEvent::kGeneric, "expire", 0);
  if (options.has_expiry() || options.returns_old || options.condition)
    log_as_set(call, key, bytes, expiry);
  return true;
}

void string_set(Call& call) {
  const StringOptions options = call.size() == 3
                                    ? StringOptions{}
                                    : StringOptions::read(call, 3, StringOptions::Syntax::kSet);
  const bool stored = store_string(call, call[1], call[2], options);
  if (!options.returns_old) stored ? call.reply().ok() : call.reply().null();
}

// A condition on the value tells what the value is, so it needs the right to read too.
void find_set_key(Arguments words, KeyVisitor& visitor) {
  const bool reads = std::any_of(words.begin() + 3, words.end(), [](std::string_view word) {
    return equals_ignoring_case(word, "get") || ValueCondition::named(word, "");
  });
  visitor.visit(words[1], reads ? kKeyRW | kKeyAccess | kKeyUpdate : kKeyOW | kKeyUpdate);
}

template <StringOptions::Timing kTiming>
void string_set_timed(Call& call) {
  store_string(call, call[1], call[3], {.timing = kTiming, .amount = call[2]});
  call.reply().ok();
}

void string_setnx(Call& call) {
  call.reply().integer(store_string(call, call[1], call[2], {.only_if_missing = true}) ? 1 : 0);
}

void string_getset(Call& call) { store_string(call, call[1], call[2], {.returns_old = true}); }

void string_mset(Call& call) {
  if (call.size() % 2 == 0) call.refuse_arity();
  const bool only_if_missing = call.name() == "msetnx";
  for (size_t i = 1; only_if_missing && i < call.size(); i += 2) {
    if (call.database().find(call[i]) != nullptr) return call.reply().integer(0);
  }
  for (size_t i = 1; i < call.size(); i += 2) store_string(call, call[i], call[i + 1]);
  only_if_missing ? call.reply().integer(1) : call.reply().ok();
}

void string_mset_timed(Call& call) {
  const size_t pairs = to_integer_in(call[1], 1, INT32_MAX, "invalid numkeys value");
  const size_t end = 2 + 2 * pairs;
  if (end > call.size()) refuse("wrong number of key-value pairs");
  const StringOptions options = StringOptions::read(call, end, StringOptions::Syntax::kMSetEx);
  const int64_t expiry = options.expiry(call);
  Database& database = call.database();
  for (size_t i = 2; i < end && (options.only_if_missing || options.only_if_present); i += 2) {
    if ((database.find(call[i]) != nullptr) != options.only_if_present)
      return call.reply().integer(0);
  }
  for (size_t i = 2; i < end; i += 2) {
    call.replacing(database, call[i], Type::kString);
    database.put(call[i], make_string(call.keyspace().heap(), call[i + 1]), expiry);
    if (options.has_expiry()) call.changed(call[i], KeyEvent::kGeneric, "expire", 0);
    call.changed(call[i], KeyEvent::kString, "set");
    log_as_set(call, call[i], call[i + 1], expiry);
  }
  call.reply().integer(1);
}

void string_digest(Call& call) {
  const std::optional<Value> value = call.read(call[1], Type::kString);
  value ? call.reply().bulk(digest_of_string(string_of(*value))) : call.reply().null();
}

void delete_string_if(Call& call, bool holds) {
  call.reply().integer(holds ? 1 : 0);
  if (!holds) return;
  const bool lazily = call.keyspace().settings().lazyfree_lazy_user_del;
  call.database().erase(*call.database().peek(call[1]), Freeing{lazily});
  call.changed(call[1], KeyEvent::kGeneric, "del");
  call.log_as({"DEL", call[1]});
}

void string_delete_if(Call& call) {
  if (call.size() == 2) return delete_string_if(call, call.database().peek(call[1]) != nullptr);
  if (call.size() != 4) call.refuse_arity();
  const Entry* entry = call.read(call[1]);
  if (entry == nullptr) return call.reply().integer(0);
  if (entry->type() != Type::kString)
    refuse("Key should be of string type if conditions are specified");
  const std::optional<ValueCondition> condition = ValueCondition::named(call[2], call[3]);
  if (!condition) refuse("Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
  delete_string_if(call, condition->holds_for(string_of(entry->value())));
}

void find_delex_key(Arguments words, KeyVisitor& visitor) {
  visitor.visit(words[1], words.size() == 2 ? kKeyRM | kKeyDelete : kKeyRW | kKeyDelete);
}

void string_delete_if_equal(Call& call) {
  const KeyCell cell = call.open(call[1], Type::kString);
  delete_string_if(call, cell.exists() && string_of(cell.value()) == call[2]);
}

void string_get(Call& call) { reply_with_string(call, call[1]); }

void string_mget(Call& call) {
  Reply& reply = call.reply();
  reply.array(call.size() - 1);
  for (const std::string_view key : call.words().subspan(1)) {
    const Entry* entry = call.read(key);
    entry != nullptr && entry->type() == Type::kString ? reply.bulk(string_of(entry->value()))
                                                       : reply.null();
  }
}

void string_getdel(Call& call) {
  if (!reply_with_string(call, call[1])) return;
  call.remove(call[1]);
  call.changed_everything(1);
  call.log_as({"DEL", call[1]});
}

void string_getex(Call& call) {
  const StringOptions options = StringOptions::read(call, 2, StringOptions::Syntax::kGetEx);
  if (!reply_with_string(call, call[1])) return;
  Entry& entry = *call.database().peek(call[1]);
  if (options.has_expiry()) {
    apply_key_expiry(call, call[1], entry, options.expiry(call));
  } else if (options.timing == StringOptions::Timing::kPersist) {
    remove_key_expiry(call, call[1], entry);
  }
}

void string_strlen(Call& call) {
  call.reply().integer(
      int64_t(string_of(call.read(call[1], Type::kString).value_or(Value{})).size()));
}

void string_getrange(Call& call) {
  int64_t first = to_integer(call[2]);
  int64_t last = to_integer(call[3]);
  const std::string_view bytes = string_of(call.read(call[1], Type::kString).value_or(Value{}));
  const auto size = static_cast<int64_t>(bytes.size());
  if (first < 0 && last < 0 && first > last) return call.reply().bulk("");
  if (first < 0) first = std::max<int64_t>(size + first, 0);
  last = std::min(last < 0 ? std::max<int64_t>(size + last, 0) : last, size - 1);
  call.reply().bulk(first > last ? "" : bytes.substr(first, last - first + 1));
}

void overwrite_string(Call& call, KeyCell& cell, size_t offset, std::string_view bytes,
                      std::string_view event) {
  if (offset + bytes.size() > call.max_string_size()) {
    refuse("string exceeds maximum allowed size (proto-max-bulk-len)");
  }
  const std::span<char> whole = edit_string(cell, offset + bytes.size());
  std::copy(bytes.begin(), bytes.end(), whole.data() + offset);
  call.changed(cell.key(), KeyEvent::kString, event);
  call.reply().integer(int64_t(whole.size()));
}

void string_setrange(Call& call) {
  const int64_t offset = to_integer(call[2]);
  if (offset < 0) refuse("offset is out of range");
  KeyCell cell = call.open(call[1], Type::kString);
  if (call[3].empty()) return call.reply().integer(int64_t(string_of(cell.value()).size()));
  overwrite_string(call, cell, offset, call[3], "setrange");
}

void string_append(Call& call) {
  KeyCell cell = call.open(call[1], Type::kString);
  if (cell.exists())
    return overwrite_string(call, cell, string_of(cell.value()).size(), call[2], "append");
  cell.assign(make_string(call.keyspace().heap(), call[2]));
  call.changed(call[1], KeyEvent::kString, "append");
  call.reply().integer(int64_t(call[2].size()));
}

}  // namespace

CommandFamily strings_commands() {
  using Timing = StringOptions::Timing;
  constexpr uint32_t kGrows = kWrite | kDenyOom;
  constexpr KeySpec kReads = key_at(1, kKeyRO | kKeyAccess);
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyAccess | kKeyUpdate);
  constexpr KeySpec kOverwrites = key_at(1, kKeyOW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"append", string_append, 3, kGrows | kFast, kAclString, {key_at(1, kKeyRW | kKeyInsert)}, "Adds to the end of a string."},
    {"delex", string_delete_if, -2, kWrite | kFast, kAclString, {key_at(1, kKeyRW | kKeyDelete | kKeyVariable)}, "Deletes a key if its string or its digest is, or is not, a given one.", find_delex_key},
    {"delifeq", string_delete_if_equal, 3, kWrite | kFast, kAclString, {key_at(1, kKeyRM | kKeyDelete)}, "Deletes a key if it holds a given string."},
    {"digest", string_digest, 2, kReadOnly | kFast, kAclString, {kReads}, "Gives a hash of a string."},
    {"get", string_get, 2, kReadOnly | kFast, kAclString, {kReads}, "Gives a key's string."},
    {"getdel", string_getdel, 2, kWrite | kFast, kAclString, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Gives a string and deletes its key."},
    {"getex", string_getex, -2, kWrite | kFast, kAclString, {kUpdates}, "Gives a string and changes its expiry time."},
    {"getrange", string_getrange, 4, kReadOnly, kAclString, {kReads}, "Gives part of a string."},
    {"getset", string_getset, 3, kGrows | kFast, kAclString, {kUpdates}, "Stores a string and gives the one before."},
    {"mget", string_mget, -2, kReadOnly | kFast, kAclString, {keys_in(1, -1, kKeyRO | kKeyAccess)}, "Gives several keys' strings."},
    {"mset", string_mset, -3, kGrows, kAclString, {keys_in(1, -1, kKeyOW | kKeyUpdate, 2)}, "Stores several strings."},
    {"msetex", string_mset_timed, -4, kGrows, kAclString, {keys_counted_at(1, kKeyOW | kKeyUpdate, 2)}, "Stores several strings with one expiry time."},
    {"msetnx", string_mset, -3, kGrows, kAclString, {keys_in(1, -1, kKeyOW | kKeyInsert, 2)}, "Stores several strings if none of the keys exists."},
    {"psetex", string_set_timed<Timing::kPx>, 4, kGrows, kAclString, {kOverwrites}, "Stores a string for some milliseconds."},
    {"set", string_set, -3, kGrows, kAclString, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate | kKeyVariable)}, "Stores a string.", find_set_key},
    {"setex", string_set_timed<Timing::kEx>, 4, kGrows, kAclString, {kOverwrites}, "Stores a string for some seconds."},
    {"setnx", string_setnx, 3, kGrows | kFast, kAclString, {key_at(1, kKeyOW | kKeyInsert)}, "Stores a string if the key does not exist."},
    {"setrange", string_setrange, 4, kGrows, kAclString, {key_at(1, kKeyRW | kKeyUpdate)}, "Overwrites part of a string."},
    {"strlen", string_strlen, 2, kReadOnly | kFast, kAclString, {key_at(1, kKeyRO)}, "Gives a string's length."},
    {"substr", string_getrange, 4, kReadOnly, kAclString, {kReads}, "Gives part of a string."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
