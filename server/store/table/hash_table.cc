// Look-ups and changes to single items. The other files of this folder have resizing and walks.

#include "server/store/table/hash_table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <cstring>

#include "server/store/memory/heap_account.h"

namespace cowbell {

size_t HashTable::bytes() const {
  if (directory_ == nullptr) return 0;
  return rounded_size(directory_bytes(depth_)) +
         size_t{segments_} * bucket_count() * sizeof(Bucket);
}

uint64_t HashTable::hash(std::string_view key) const {
  return XXH3_64bits_withSeed(key.data(), key.size(), seed_);
}

void HashTable::prefetch_bucket(uint64_t hash) const {
  if (size_ == 0) return;
  const Segment& segment = directory_[index_of(hash)];
  __builtin_prefetch(&segment.buckets[home_of(hash, segment.depth)]);
}

void HashTable::prefetch_item(uint64_t hash) const {
  if (size_ == 0) return;
  const Segment& segment = directory_[index_of(hash)];
  const unsigned position = home_of(hash, segment.depth);
  const Bucket& bucket = segment.buckets[position];
  if (const Bucket::Slots slots = bucket.matching(Bucket::tag_of(hash))) {
    const char* item = static_cast<const char*>(bucket.item(*slots));
    __builtin_prefetch(item);
    __builtin_prefetch(item + 56);
  } else if (bucket.passed != 0) {
    __builtin_prefetch(&segment.buckets[after(position)]);
  }
}

void HashTable::point_at(size_t index, Bucket* buckets) {
  const size_t end = index + span_of(directory_[index]);
  for (; index < end; ++index) directory_[index].buckets = buckets;
}

HashTable::Segment& HashTable::writable_segment(HeapAccount& account, uint64_t hash) {
  const size_t index = first_index_of(hash);
  if (account.heap().frozen()) {
    const auto unshared = [&](void* block, size_t bytes) {
      if (!account.heap().is_shared(block)) return block;
      void* copy = std::memcpy(account.allocate(bytes, Zone::kTables), block, bytes);
      account.free(block);
      return copy;
    };
    directory_ = static_cast<Segment*>(unshared(directory_, directory_bytes(depth_)));
    point_at(index, static_cast<Bucket*>(
                        unshared(directory_[index].buckets, bucket_count() * sizeof(Bucket))));
  }
  return directory_[index];
}

void HashTable::count_timed(Segment& segment, int change) {
  segment.timed_size += change;
  timed_size_ += change;
  if (group_count(depth_) != 0)
    timed_by_group()[(&segment - directory_) >> group_shift()] += change;
}

void HashTable::set_expiry(Segment& segment, Bucket& bucket, unsigned slot, int64_t expires_at) {
  const bool timed = expires_at != kNoExpiry;
  if (timed != bucket.is_timed(slot)) count_timed(segment, timed ? 1 : -1);
  bucket.timed &= ~(1U << slot);
  if (!timed) return;
  expires_at = std::min(expires_at, Bucket::kNever);
  if (bucket.timed == 0 || expires_at < bucket.earliest()) bucket.set_earliest(expires_at);
  bucket.timed |= 1U << slot;
  segment.earliest = std::min(segment.earliest, expires_at);
  earliest_this_sweep_ = std::min(earliest_this_sweep_, expires_at);
  earliest_ = std::min(earliest_, expires_at);
}

void HashTable::place(Segment& segment, uint64_t hash, void* item, int64_t expires_at) {
  unsigned position = home_of(hash, segment.depth);
  for (; !segment.buckets[position].vacant(); position = after(position)) {
    uint8_t& passed = segment.buckets[position].passed;
    if (passed != UINT8_MAX) ++passed;
  }
  Bucket& bucket = segment.buckets[position];
  const unsigned slot = *bucket.vacant();
  bucket.tags[slot] = Bucket::tag_of(hash);
  bucket.set_item(slot, item);
  set_expiry(segment, bucket, slot, expires_at);
  ++segment.size;
  ++size_;
}

void HashTable::insert(HeapAccount& account, uint64_t hash, void* item, int64_t expires_at) {
  if (directory_ == nullptr) reserve(account, 1);
  // Past seven items a bucket, probes grow long.
  while (directory_[first_index_of(hash)].size >= bucket_count() * (Bucket::kSlots - 1)) {
    grow(account, hash);
  }
  place(writable_segment(account, hash), hash, item, expires_at);
}

HashTable::Place HashTable::locate(HeapAccount& account, uint64_t hash, const void* item) {
  Segment& segment = writable_segment(account, hash);
  unsigned position = home_of(hash, segment.depth);
  for (unsigned probes = bucket_count(); probes > 0; --probes, position = after(position)) {
    const Bucket& bucket = segment.buckets[position];
    for (const unsigned slot : bucket.matching(Bucket::tag_of(hash))) {
      if (bucket.item(slot) == item) return {segment, position, slot};
    }
  }
  std::abort();  // The caller's item is not here, so the data can no longer be trusted.
}

void HashTable::replace(HeapAccount& account, uint64_t hash, const void* item, void* replacement,
                        int64_t expires_at) {
  const Place found = locate(account, hash, item);
  Bucket& bucket = found.segment.buckets[found.position];
  bucket.set_item(found.slot, replacement);
  set_expiry(found.segment, bucket, found.slot, expires_at);
}

void HashTable::repoint(HeapAccount& account, uint64_t hash, const void* item, void* moved) {
  const Place found = locate(account, hash, item);
  found.segment.buckets[found.position].set_item(found.slot, moved);
}

void HashTable::erase(HeapAccount& account, uint64_t hash, const void* item) {
  const Place found = locate(account, hash, item);
  Segment& segment = found.segment;
  for (unsigned position = home_of(hash, segment.depth); position != found.position;
       position = after(position)) {
    uint8_t& passed = segment.buckets[position].passed;
    if (passed != UINT8_MAX) --passed;
  }
  Bucket& bucket = segment.buckets[found.position];
  bucket.tags[found.slot] = 0;
  set_expiry(segment, bucket, found.slot, kNoExpiry);
  --segment.size;
  --size_;
  while (shrink(account, hash)) {
  }
}

}  // namespace cowbell
