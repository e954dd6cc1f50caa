#include "server/commands/support/scan.h"
#include "server/core/change_feed.h"
#include "server/core/command.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

void delete_keys(Call& call, Freeing freeing) {
  int64_t deleted = 0;
  for (const std::string_view key : call.words().subspan(1)) {
    Entry* entry = call.database().peek(key);
    if (entry == nullptr) continue;
    call.database().erase(*entry, freeing);
    call.changed(key, KeyEvent::kGeneric, "del");
    ++deleted;
  }
  call.reply().integer(deleted);
}

void key_del(Call& call) {
  delete_keys(call, Freeing{call.keyspace().settings().lazyfree_lazy_user_del});
}
void key_unlink(Call& call) { delete_keys(call, Freeing::kLazily); }

template <bool kTouches>
void count_existing_keys(Call& call) {
  int64_t found = 0;
  for (const std::string_view key : call.words().subspan(1)) {
    if (call.peek(key) == nullptr) continue;
    if (kTouches) call.database().find(key);  // Even under CLIENT NO-TOUCH.
    ++found;
  }
  call.reply().integer(found);
}

void key_type(Call& call) {
  const Entry* entry = call.peek(call[1]);
  call.reply().status(entry != nullptr ? type_name(entry->type()) : "none");
}

void key_rename(Call& call) {
  const bool only_if_missing = call.name() == "renamenx";
  Database& database = call.database();
  Entry* entry = database.find(call[1]);
  if (entry == nullptr) refuse("no such key");
  const bool moves = call[1] != call[2] && !(only_if_missing && database.find(call[2]) != nullptr);
  if (moves) {
    const Type type = entry->type();
    const std::optional<Type> old = call.type_to_replace(database, call[2]);
    database.move_to(*entry, database, call[2]);
    call.changed(call[1], KeyEvent::kGeneric, "rename_from");
    call.changed(call[2], KeyEvent::kGeneric, "rename_to", 0);
    call.replaced(database, call[2], old, type);
  }
  only_if_missing ? call.reply().integer(moves ? 1 : 0) : call.reply().ok();
}

void key_move(Call& call) {
  Database& target = call.to_database(call[2]);
  if (&target == &call.database()) refuse("source and destination objects are the same");
  Entry* entry = call.database().find(call[1]);
  if (entry == nullptr || target.find(call[1]) != nullptr) return call.reply().integer(0);
  call.database().move_to(*entry, target, call[1]);
  call.changed(call[1], KeyEvent::kGeneric, "move_from");
  call.changed_in(target, call[1], KeyEvent::kGeneric, "move_to", 0);
  call.reply().integer(1);
}

void key_copy(Call& call) {
  Database* target = &call.database();
  bool replaces = false;
  for (size_t i = 3; i < call.size(); ++i) {
    if (call.is(i, "replace")) {
      replaces = true;
    } else if (call.is(i, "db") && i + 1 < call.size()) {
      target = &call.to_database(call[++i]);
    } else {
      refuse_syntax();
    }
  }
  if (target == &call.database() && call[1] == call[2])
    refuse("source and destination objects are the same");
  const Entry* entry = call.read(call[1]);
  if (entry == nullptr || (!replaces && target->find(call[2]) != nullptr))
    return call.reply().integer(0);
  Value value = entry->value();
  if (value.boxed != nullptr) value.boxed = value.boxed->clone();
  const std::optional<Type> old = call.type_to_replace(*target, call[2]);
  target->put_anew(call[2], value, entry->expires_at());
  call.changed_in(*target, call[2], KeyEvent::kGeneric, "copy_to");
  call.replaced(*target, call[2], old, value.type);
  call.reply().integer(1);
}

// The keys that a command comes across by chance have nothing to do with each other.
void log_expiries_singly(const Call& call) {
  if (!call.nested()) call.changes().unwrap_unit();
}

void key_randomkey(Call& call) {
  log_expiries_singly(call);
  const Entry* entry = call.database().random_entry();
  entry != nullptr ? call.reply().bulk(entry->key()) : call.reply().null();
}

void key_keys(Call& call) {
  Reply& reply = call.reply();
  const Reply::Deferred array = reply.defer();
  size_t count = 0;
  call.database().table().for_each([&](void* item) {
    const auto& entry = *static_cast<const Entry*>(item);
    if (call.keyspace().is_expired(entry) ||
        (call[1] != "*" && !glob_matches(call[1], entry.key())))
      return;
    reply.bulk(entry.key());
    ++count;
  });
  reply.finish(array, count);
}

void key_scan(Call& call) {
  const uint64_t start = to_cursor(call[1]);
  Scan scan(call, 2);
  std::vector<std::string> expired_keys;
  const auto visit = [&](void* item) {
    const auto& entry = *static_cast<const Entry*>(item);
    if (!scan.admits(entry.key())) return;
    if (call.keyspace().is_expired(entry)) {
      expired_keys.emplace_back(entry.key());
    } else if (!scan.type() || equals_ignoring_case(*scan.type(), type_name(entry.type()))) {
      scan.add(entry.key());
    }
  };
  scan.run(start, [&](uint64_t cursor) { return call.database().table().scan(cursor, visit); });
  // A look-up expires them, which must wait until the table is no longer being walked.
  log_expiries_singly(call);
  for (const std::string& key : expired_keys) call.database().peek(key);
}

}  // namespace

CommandFamily keys_commands() {
  constexpr KeySpec kTakes = key_at(1, kKeyRW | kKeyAccess | kKeyDelete);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"copy", key_copy, -3, kWrite | kDenyOom, kAclKeyspace, {key_at(1, kKeyRO | kKeyAccess), key_at(2, kKeyOW | kKeyUpdate)}, "Copies a key."},
    {"del", key_del, -2, kWrite, kAclKeyspace, {keys_in(1, -1, kKeyRM | kKeyDelete)}, "Deletes keys."},
    {"exists", count_existing_keys<false>, -2, kReadOnly | kFast, kAclKeyspace, {keys_in(1, -1, kKeyRO)}, "Counts the keys that exist."},
    {"keys", key_keys, 2, kReadOnly, kAclKeyspace | kAclDangerous, {}, "Lists every key that matches a pattern."},
    {"move", key_move, 3, kWrite | kFast, kAclKeyspace, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Moves a key to another database."},
    {"randomkey", key_randomkey, 1, kReadOnly, kAclKeyspace, {}, "Names a key at random."},
    {"rename", key_rename, 3, kWrite, kAclKeyspace, {kTakes, key_at(2, kKeyOW | kKeyUpdate)}, "Renames a key."},
    {"renamenx", key_rename, 3, kWrite | kFast, kAclKeyspace, {kTakes, key_at(2, kKeyOW | kKeyInsert)}, "Renames a key if the new name is free."},
    {"scan", key_scan, -2, kReadOnly, kAclKeyspace, {}, "Lists keys, a few at a time."},
    {"touch", count_existing_keys<true>, -2, kReadOnly | kFast, kAclKeyspace, {keys_in(1, -1, kKeyRO)}, "Marks keys as just used."},
    {"type", key_type, 2, kReadOnly | kFast, kAclKeyspace, {key_at(1, kKeyRO)}, "Gives a key's type."},
    {"unlink", key_unlink, -2, kWrite | kFast, kAclKeyspace, {keys_in(1, -1, kKeyRM | kKeyDelete)}, "Deletes keys, and frees large values in the background."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
