#pragma once

// The index behind the keyspace and behind large hashes, sets and sorted sets.
//
// It is an extendible hash table. The top bits of a hash choose a segment through a directory, the
// next six a bucket in it, and an item that finds its bucket full takes the next one in the same
// segment. A full segment splits and two sparse ones merge, so a resize never touches more than
// 4 KB and there are never two whole tables in memory. A table that fits one segment starts at one
// bucket and doubles. Items lie in the order of their hashes, which makes a position in hash space
// a cursor that no resize can disturb.
//
// While a child lives, a segment is copied to a fresh page before its first change. That costs
// less than the fault it avoids, and it leaves the huge page whole.
//
// The table points at items and does not own them. It holds no pointer into itself or to its
// owner, so it may be moved as bytes; hence each change is given the account to allocate from.

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/function_ref.h"
#include "server/store/table/bucket.h"

namespace cowbell {

class HeapAccount;
class Random;

class HashTable {
 public:
  struct ItemKind {
    std::string_view (*key_of)(const void* item);
    int64_t (*expiry_of)(const void* item);
  };
  enum class Among { kAll, kTimed };
  using Visitor = FunctionRef<void(void*)>;

  HashTable(const ItemKind& kind, uint64_t seed) : kind_(&kind), seed_(seed) {}
  HashTable(const HashTable&) = delete;
  HashTable& operator=(const HashTable&) = delete;

  size_t size() const { return size_; }
  size_t timed_size() const { return timed_size_; }
  // The table's own memory, without the items.
  size_t bytes() const;
  uint64_t hash(std::string_view key) const;

  template <typename Matches>
  void* find(uint64_t hash, Matches matches) const {
    if (size_ == 0) return nullptr;
    const Segment& segment = directory_[index_of(hash)];
    unsigned position = home_of(hash, segment.depth);
    for (unsigned probes = bucket_count(); probes > 0; --probes) {
      const Bucket& bucket = segment.buckets[position];
      for (const unsigned slot : bucket.matching(Bucket::tag_of(hash))) {
        if (matches(bucket.item(slot))) return bucket.item(slot);
      }
      if (bucket.passed == 0) break;
      position = after(position);
    }
    return nullptr;
  }

  // Two steps ahead of find(), to be taken for a whole batch each.
  void prefetch_bucket(uint64_t hash) const;
  void prefetch_item(uint64_t hash) const;

  // Requires that no item has this key.
  void insert(HeapAccount& account, uint64_t hash, void* item, int64_t expires_at = kNoExpiry);
  // These three require that the item is in the table. They do not read it, so it may be freed.
  void replace(HeapAccount& account, uint64_t hash, const void* item, void* replacement,
               int64_t expires_at = kNoExpiry);
  // For an item that has only moved.
  void repoint(HeapAccount& account, uint64_t hash, const void* item, void* moved);
  void erase(HeapAccount& account, uint64_t hash, const void* item);
  // Makes an empty table ready for `items`. It allocates about 12 bytes for each, at once.
  void reserve(HeapAccount& account, size_t items);
  // Frees the table's own memory, which nothing else does. It leaves the items alone.
  void clear(HeapAccount& account);

  // No visitor may change the table.
  void for_each(Visitor visit) const;
  // Visits about a bucket's worth and returns the next cursor; 0 starts and ends a scan. An item
  // that is present throughout is visited exactly once.
  uint64_t scan(uint64_t cursor, Visitor visit) const;
  // Every item is equally likely. Null if there is none.
  void* pick(Random& random, Among among = Among::kAll) const;
  // Visits `count` neighbours from a random place, or fewer: cheaper than pick(), and nearly fair.
  void sample(Random& random, Among among, size_t count, Visitor visit) const;

  // No later than any expiry time in the table.
  int64_t earliest_expiry() const { return earliest_; }
  // Goes on with a sweep, and appends one segment's items whose expiry time is before `now`. The
  // caller must erase them all. earliest_expiry() catches up each time the sweep comes round.
  void sweep(HeapAccount& account, int64_t now, std::vector<void*>& expired);
  // Exact while few segments have expired items, and scaled up from some of them otherwise.
  size_t estimate_expired(int64_t now) const;

  // One segment's step of a heap compaction, with cursors as in scan(). `move` returns where the
  // item is now.
  uint64_t compact(HeapAccount& account, uint64_t cursor, FunctionRef<void*(void*)> move);

 private:
  static constexpr unsigned kMaxBucketBits = 6;
  static constexpr unsigned kMaxSegmentSlots = Bucket::kSlots << kMaxBucketBits;
  // Cursors drop the bits that no bucket's position uses, so they fit any client's integers.
  static constexpr unsigned kCursorShift = 64 - 32 - kMaxBucketBits;

  // A segment that uses fewer hash bits than the directory fills several entries. All of them have
  // its buckets and depth; only the first has the rest.
  struct Segment {
    Bucket* buckets;
    int64_t earliest;
    uint16_t size;
    uint16_t timed_size;
    uint8_t depth;
  };
  struct Place {
    Segment& segment;
    unsigned position;
    unsigned slot;
  };
  class Gathered;

  size_t directory_size() const { return directory_ == nullptr ? 0 : size_t{1} << depth_; }
  // A large directory is followed by the number of timed items in each group of its entries. There
  // are about as many groups as a group has entries, so a few timed items are found in two short
  // scans.
  static size_t group_count(unsigned depth) { return depth < 6 ? 0 : size_t{1} << (depth + 3) / 2; }
  static size_t directory_bytes(unsigned depth) {
    return (sizeof(Segment) << depth) + group_count(depth) * sizeof(uint32_t);
  }
  unsigned group_shift() const { return depth_ - (depth_ + 3) / 2; }
  uint32_t* timed_by_group() const {
    return reinterpret_cast<uint32_t*>(directory_ + (size_t{1} << depth_));
  }
  unsigned bucket_count() const { return 1U << bucket_bits_; }
  unsigned after(unsigned position) const { return (position + 1) & (bucket_count() - 1); }
  size_t index_of(uint64_t hash) const { return hash >> 32 >> (32 - depth_); }
  unsigned home_of(uint64_t hash, unsigned depth) const {
    return hash << depth >> 32 >> (32 - bucket_bits_);
  }
  size_t span_of(const Segment& segment) const { return size_t{1} << (depth_ - segment.depth); }
  size_t first_index_of(uint64_t hash) const {
    return index_of(hash) & ~(span_of(directory_[index_of(hash)]) - 1);
  }
  uint64_t position_of(size_t index) const { return index << 32 << (32 - depth_); }

  Segment& writable_segment(HeapAccount& account, uint64_t hash);
  void point_at(size_t index, Bucket* buckets);
  Place locate(HeapAccount& account, uint64_t hash, const void* item);
  void place(Segment& segment, uint64_t hash, void* item, int64_t expires_at);
  void set_expiry(Segment& segment, Bucket& bucket, unsigned slot, int64_t expires_at);
  void count_timed(Segment& segment, int change);
  void* item_by_rank(size_t rank, Among among) const;
  void sweep_segment(Segment& segment, int64_t now, std::vector<void*>& expired) const;

  static Segment* new_directory(HeapAccount& account, unsigned depth);
  void create_segment(HeapAccount& account, size_t index, unsigned depth);
  void dissolve_segment(HeapAccount& account, size_t index, Gathered& items);
  void place_all(const Gathered& items);
  void resize_directory(HeapAccount& account, unsigned depth);
  void resize_only_segment(HeapAccount& account, unsigned bucket_bits);
  void grow(HeapAccount& account, uint64_t hash);
  bool shrink(HeapAccount& account, uint64_t hash);

  const ItemKind* kind_;
  uint64_t seed_;
  Segment* directory_ = nullptr;
  size_t size_ = 0;
  size_t timed_size_ = 0;
  int64_t earliest_ = Bucket::kNever;
  int64_t earliest_this_sweep_ = Bucket::kNever;
  uint64_t sweep_position_ = 0;
  uint32_t segments_ = 0;
  uint32_t deepest_segments_ = 0;  // Those that use every bit of the directory.
  uint8_t depth_ = 0;
  uint8_t bucket_bits_ = 0;
};

// A HashTable of items that have key(), and perhaps expires_at().
template <typename Item>
class TableOf : public HashTable {
 public:
  explicit TableOf(uint64_t seed) : HashTable(kKind, seed) {}

  Item* find(uint64_t hash, std::string_view key) const {
    return static_cast<Item*>(
        HashTable::find(hash, [key](const void* item) { return key_of(item) == key; }));
  }
  Item* find(std::string_view key) const { return find(hash(key), key); }

 private:
  static std::string_view key_of(const void* item) { return static_cast<const Item*>(item)->key(); }
  static int64_t expiry_of(const void* item) {
    if constexpr (requires(const Item& timed) { timed.expires_at(); }) {
      return static_cast<const Item*>(item)->expires_at();
    } else {
      return kNoExpiry;
    }
  }

  static constexpr ItemKind kKind{key_of, expiry_of};
};

}  // namespace cowbell
