#include "server/store/keyspace/field_expiry_index.h"

#include <algorithm>

#include "server/store/types/hash.h"

namespace cowbell {
namespace {

int64_t first_field_expiry(const Entry& entry) {
  return entry.type() == Type::kHash ? HashView(entry.value()).earliest_expiry() : kNoExpiry;
}

// A hash that has lost its last TTL reads as long expired, so that the next sweep drops it.
constexpr HashTable::ItemKind kHashWithFieldTtls{
    [](const void* item) { return static_cast<const Entry*>(item)->key(); },
    [](const void* item) {
      return std::max<int64_t>(first_field_expiry(*static_cast<const Entry*>(item)), 0);
    }};

}  // namespace

FieldExpiryIndex::FieldExpiryIndex(uint64_t seed) : table_(kHashWithFieldTtls, seed) {}

bool FieldExpiryIndex::contains(uint64_t hash, const Entry* entry) const {
  return table_.find(hash, [entry](const void* item) { return item == entry; }) != nullptr;
}

void FieldExpiryIndex::update(HeapAccount& account, Entry& entry) {
  const int64_t expires_at = first_field_expiry(entry);
  if (expires_at == kNoExpiry) return forget(account, entry);
  const uint64_t hash = table_.hash(entry.key());
  if (contains(hash, &entry)) return table_.replace(account, hash, &entry, &entry, expires_at);
  table_.insert(account, hash, &entry, expires_at);
}

void FieldExpiryIndex::follow(HeapAccount& account, const Entry* old, Entry& moved) {
  if (size() == 0) return;
  const uint64_t hash = table_.hash(moved.key());
  if (contains(hash, old)) table_.repoint(account, hash, old, &moved);
}

void FieldExpiryIndex::forget(HeapAccount& account, const Entry& entry) {
  if (size() == 0) return;
  const uint64_t hash = table_.hash(entry.key());
  if (contains(hash, &entry)) table_.erase(account, hash, &entry);
}

std::vector<void*> FieldExpiryIndex::some_expired(HeapAccount& account, int64_t now) {
  std::vector<void*> expired;
  table_.sweep(account, now, expired);
  return expired;
}

uint64_t FieldExpiryIndex::compact(HeapAccount& account, uint64_t cursor) {
  return table_.compact(account, cursor, [](void* entry) { return entry; });
}

}  // namespace cowbell
