#pragma once

// The order in which a snapshot takes the keys, which is what lets a child shrink as it works.
//
// A page that the child still maps is a page that the parent must copy to change, and cannot free.
// In the table's own order every page is needed until nearly the end. So the child first notes
// where each entry lies, at two bytes for a key. It writes the large collections, whose parts
// may be anywhere, and gives back all that it needs no more, the tables included. Then it writes
// the rest in order of the values' addresses, and gives back each chunk after its last use.

#include <cstdint>
#include <vector>

#include "common/function_ref.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

// Whoever runs a snapshot: a forked child, or the server itself.
class SnapshotRunner {
 public:
  virtual ~SnapshotRunner() = default;
  // Called often, with the keys written so far.
  virtual void report(uint64_t keys) = 0;
  // These whole pages of the heap will not be read again.
  virtual void give_back(const char* /*start*/, size_t /*size*/) {}
};

// It reads the keyspace and never changes it. Once walk() has begun, nothing else may read it.
class SnapshotWalk {
 public:
  struct DatabaseSize {
    size_t keys;
    size_t timed_keys;
  };
  // Returns whether to go on.
  using Visitor = FunctionRef<bool(int database, const Entry&)>;

  // `key_delay` is rdb-key-save-delay.
  SnapshotWalk(const Keyspace& keyspace, SnapshotRunner& runner, int64_t key_delay);

  const DatabaseSize& size_of(int database) const { return sizes_[database]; }
  // The RDB version that the values need.
  int version() const { return version_; }
  void walk(Visitor visit);

 private:
  // One database's entries in one region of the heap, in units of their alignment.
  struct Group {
    int database;
    std::vector<uint16_t> places;
  };
  // One whose value is not in it.
  struct OuterEntry {
    int32_t turn;
    int database;
    const Entry* entry;
  };

  void note(int database, const Entry& entry);
  bool visit_one(Visitor visit, int database, const Entry& entry);
  bool walk_region(Visitor visit, size_t region);
  int32_t turn_of(const void* block) const;
  void keep_until(int32_t turn, const void* block, size_t size);

  SnapshotRunner& runner_;
  int64_t key_delay_;
  const char* base_;
  GivenBackChunks& given_back_;
  std::vector<DatabaseSize> sizes_;
  std::vector<OuterEntry> outer_entries_;
  std::vector<std::vector<Group>> regions_;
  // By chunk. Each chunk has a turn, in order of address, and the collections have one before them.
  std::vector<int32_t> last_turn_needed_;
  int version_;
  uint64_t visited_ = 0;
};

// Sleeps as rdb-key-save-delay and key-load-delay ask, after the `count`th key.
void delay_for_key(int64_t delay, uint64_t count);

}  // namespace cowbell
