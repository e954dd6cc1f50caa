#pragma once

#include <vector>

#include "server/store/keyspace/entry.h"
#include "server/store/table/hash_table.h"

namespace cowbell {

// The entries of one database whose hashes have fields with a TTL, and when to look at each again.
// That time may be early, but is never late. It points at the entries, so it must hear of each
// hash that moves or goes.
class FieldExpiryIndex {
 public:
  explicit FieldExpiryIndex(uint64_t seed);

  size_t size() const { return table_.size(); }
  int64_t earliest_expiry() const { return table_.earliest_expiry(); }

  // Adds, reschedules or drops an entry, to suit the value that it now has.
  void update(HeapAccount& account, Entry& entry);
  // It reads only the key of `moved`, and nothing of `old`.
  void follow(HeapAccount& account, const Entry* old, Entry& moved);
  void forget(HeapAccount& account, const Entry& entry);
  // Goes on with a sweep. The caller must update or forget each entry that it returns.
  std::vector<void*> some_expired(HeapAccount& account, int64_t now);

  // As HashTable::compact.
  uint64_t compact(HeapAccount& account, uint64_t cursor);
  void clear(HeapAccount& account) { table_.clear(account); }

 private:
  bool contains(uint64_t hash, const Entry* entry) const;

  HashTable table_;
};

}  // namespace cowbell
