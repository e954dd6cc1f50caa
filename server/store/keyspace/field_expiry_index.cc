#include "server/store/keyspace/field_expiry_index.h"

#include "server/store/types/hash.h"

namespace cowbell {

void FieldExpiryIndex::update(HeapAccount& account, std::string_view key, const Value& value) {
  const int64_t deadline =
      value.type == Type::kHash ? HashView(value).earliest_deadline() : kNoDeadline;
  if (deadline != kNoDeadline || size() != 0) set(account, key, deadline);
}

void FieldExpiryIndex::set(HeapAccount& account, std::string_view key, int64_t deadline) {
  const uint64_t hash = table_.hash(key);
  Reminder* const old = table_.find(hash, key);
  Reminder* reminder = nullptr;
  if (deadline == kNoDeadline) {
    if (old != nullptr) table_.erase(account, hash, old);
  } else if (old != nullptr && (old->due_ms == deadline || !account.heap().is_shared(old))) {
    if (old->due_ms != deadline) old->due_ms = deadline;
    return table_.replace(account, hash, old, old, deadline);
  } else {
    reminder =
        new (account.allocate(sizeof(Reminder) + counted_string::size_for(key))) Reminder{deadline};
    counted_string::write(reinterpret_cast<char*>(reminder + 1), key);
    if (old == nullptr) return table_.insert(account, hash, reminder, deadline);
    table_.replace(account, hash, old, reminder, deadline);
  }
  if (old != nullptr) account.free(old);
}

std::vector<std::string> FieldExpiryIndex::some_due(HeapAccount& account, int64_t now) {
  std::vector<void*> due;
  table_.sweep(account, now, due);
  std::vector<std::string> keys;
  keys.reserve(due.size());
  for (const void* reminder : due) keys.emplace_back(static_cast<const Reminder*>(reminder)->key());
  return keys;
}

uint64_t FieldExpiryIndex::compact(HeapAccount& account, uint64_t cursor) {
  return table_.compact(account, cursor,
                        [&](void* item) { return account.heap().move_if_needed(item); });
}

void FieldExpiryIndex::clear(HeapAccount& account) {
  table_.for_each([&](void* item) { account.free(item); });
  table_.clear(account);
}

}  // namespace cowbell
