#pragma once

#include <string>
#include <vector>

#include "server/store/table/hash_table.h"
#include "server/store/types/counted_string.h"
#include "server/store/types/value.h"

namespace cowbell {

// The keys of one database whose hashes have fields with deadlines, and when to look at each again.
// That time may be early, but is never late.
class FieldExpiryIndex {
 public:
  explicit FieldExpiryIndex(uint64_t seed) : table_(seed) {}

  size_t size() const { return table_.size(); }
  int64_t earliest_deadline() const { return table_.earliest_deadline(); }

  // Sets or drops a key's reminder, to suit the value that it now has.
  void update(HeapAccount& account, std::string_view key, const Value& value);
  void forget(HeapAccount& account, std::string_view key) {
    if (size() != 0) set(account, key, kNoDeadline);
  }
  // Goes on with a sweep. The caller must update or forget each key that it returns.
  std::vector<std::string> some_due(HeapAccount& account, int64_t now);

  // As HashTable::compact.
  uint64_t compact(HeapAccount& account, uint64_t cursor);
  void clear(HeapAccount& account);

 private:
  // The key follows it.
  struct Reminder {
    int64_t due_ms;

    std::string_view key() const { return counted_string::read(this + 1); }
    int64_t deadline() const { return due_ms; }
  };

  void set(HeapAccount& account, std::string_view key, int64_t deadline);

  TableOf<Reminder> table_;
};

}  // namespace cowbell
