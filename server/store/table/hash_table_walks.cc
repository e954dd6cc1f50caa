// Ways of going through the items: in full, by cursor, at random, and by expiry time.

#include <algorithm>
#include <span>
#include <utility>

#include "common/random.h"
#include "server/store/memory/heap_account.h"
#include "server/store/table/hash_table.h"

namespace cowbell {
namespace {

constexpr size_t kPrefetchDistance = 12;
constexpr int kPickAttempts = 100;
// With fewer than one candidate in this many items, finding one by its rank is quicker than trying
// slots at random, or than going through neighbouring buckets.
constexpr size_t kRareForPicking = 8;
constexpr size_t kRareForSampling = 128;
constexpr size_t kEntriesPerSweepStep = 4096;
constexpr size_t kSegmentsCountedExactly = 64;

bool is_among(const Bucket& bucket, unsigned slot, HashTable::Among among) {
  return among == HashTable::Among::kAll ? bucket.tags[slot] != 0 : bucket.is_timed(slot);
}

bool may_be_expired(const Bucket& bucket, int64_t now) {
  return bucket.timed != 0 && bucket.earliest() < now;
}

void prefetch_items(const Bucket& bucket) {
  for (const unsigned slot : bucket.occupied()) __builtin_prefetch(bucket.item(slot));
}

}  // namespace

void HashTable::for_each(Visitor visit) const {
  std::array<char*, kMaxSegmentSlots> items;
  for (size_t index = 0; index < directory_size(); index += span_of(directory_[index])) {
    size_t count = 0;
    for (const Bucket& bucket : std::span(directory_[index].buckets, bucket_count())) {
      for (const unsigned slot : bucket.occupied()) {
        items[count++] = static_cast<char*>(bucket.item(slot));
      }
    }
    for (size_t next = 0; next < count + kPrefetchDistance; ++next) {
      if (next < count) {
        for (const int offset : {0, 64, 128, 192}) __builtin_prefetch(items[next] + offset);
      }
      if (next >= kPrefetchDistance) visit(items[next - kPrefetchDistance]);
    }
  }
}

uint64_t HashTable::scan(uint64_t cursor, Visitor visit) const {
  if (size_ == 0) return 0;
  const uint64_t first_hash = cursor << kCursorShift;
  const Segment& segment = directory_[index_of(first_hash)];
  const uint64_t last_hash = first_hash | UINT64_MAX >> (segment.depth + bucket_bits_);
  unsigned position = home_of(first_hash, segment.depth);
  for (unsigned probes = bucket_count(); probes > 0; --probes, position = after(position)) {
    const Bucket& bucket = segment.buckets[position];
    prefetch_items(bucket);
    for (const unsigned slot : bucket.occupied()) {
      const uint64_t item_hash = hash(kind_->key_of(bucket.item(slot)));
      if (first_hash <= item_hash && item_hash <= last_hash) visit(bucket.item(slot));
    }
    if (bucket.passed == 0) break;
  }
  return (last_hash + 1) >> kCursorShift;
}

void* HashTable::item_by_rank(size_t rank, Among among) const {
  size_t index = 0;
  if (among == Among::kTimed && group_count(depth_) != 0) {
    size_t group = 0;
    for (; rank >= timed_by_group()[group]; ++group) rank -= timed_by_group()[group];
    // A segment counts in the group of its first entry, so this entry is the first of one.
    index = group << group_shift();
  }
  for (;; index += span_of(directory_[index])) {
    const size_t here =
        among == Among::kAll ? directory_[index].size : directory_[index].timed_size;
    if (rank < here) break;
    rank -= here;
  }
  for (const Bucket* bucket = directory_[index].buckets;; ++bucket) {
    if (among == Among::kTimed && bucket->timed == 0) continue;
    for (const unsigned slot : bucket->occupied()) {
      if (is_among(*bucket, slot, among) && rank-- == 0) return bucket->item(slot);
    }
  }
}

void* HashTable::pick(Random& random, Among among) const {
  const size_t candidates = among == Among::kAll ? size_ : timed_size_;
  if (candidates == 0) return nullptr;
  const int attempts = candidates * kRareForPicking < size_ ? 0 : kPickAttempts;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const uint64_t bits = random.next();
    // Taking only a segment's first entry gives every slot the same chance.
    if (index_of(bits) != first_index_of(bits)) continue;
    const Bucket& bucket = directory_[index_of(bits)].buckets[bits >> 3 & (bucket_count() - 1)];
    if (is_among(bucket, bits & 7, among)) return bucket.item(bits & 7);
  }
  return item_by_rank(random.below(candidates), among);
}

void HashTable::sample(Random& random, Among among, size_t count, Visitor visit) const {
  const size_t candidates = among == Among::kAll ? size_ : timed_size_;
  count = std::min(count, candidates);
  if (count == 0) return;
  if (candidates * kRareForSampling < size_) {
    const size_t first = random.below(candidates);
    for (size_t i = 0; i < count; ++i) visit(item_by_rank((first + i) % candidates, among));
    return;
  }
  const uint64_t bits = random.next();
  for (size_t index = first_index_of(bits);;
       index = (index + span_of(directory_[index])) & (directory_size() - 1)) {
    const Segment& segment = directory_[index];
    if ((among == Among::kAll ? segment.size : segment.timed_size) == 0) continue;
    for (unsigned step = 0; step < bucket_count(); ++step) {
      const Bucket& bucket = segment.buckets[((bits >> 3) + step) & (bucket_count() - 1)];
      if (among == Among::kTimed && bucket.timed == 0) continue;
      prefetch_items(bucket);
      // Older items tend to lie in the lower slots, so start anywhere.
      for (unsigned turn = 0; turn < Bucket::kSlots; ++turn) {
        const unsigned slot = (bits + turn) % Bucket::kSlots;
        if (!is_among(bucket, slot, among)) continue;
        visit(bucket.item(slot));
        if (--count == 0) return;
      }
    }
  }
}

void HashTable::sweep(HeapAccount& account, int64_t now, std::vector<void*>& expired) {
  if (timed_size_ == 0) {
    earliest_ = Bucket::kNever;
    return;
  }
  size_t index = first_index_of(sweep_position_);
  const size_t end = std::min(directory_size(), index + kEntriesPerSweepStep);
  for (bool found = false; index < end && !found; index += span_of(directory_[index])) {
    if (directory_[index].timed_size == 0) continue;
    found = directory_[index].earliest < now;
    if (found) sweep_segment(writable_segment(account, position_of(index)), now, expired);
    earliest_this_sweep_ = std::min(earliest_this_sweep_, directory_[index].earliest);
  }
  sweep_position_ = position_of(index);
  if (sweep_position_ == 0) earliest_ = std::exchange(earliest_this_sweep_, Bucket::kNever);
}

void HashTable::sweep_segment(Segment& segment, int64_t now, std::vector<void*>& expired) const {
  const std::span buckets(segment.buckets, bucket_count());
  for (const Bucket& bucket : buckets) {
    if (may_be_expired(bucket, now)) prefetch_items(bucket);
  }
  segment.earliest = Bucket::kNever;
  for (Bucket& bucket : buckets) {
    if (may_be_expired(bucket, now)) {
      int64_t earliest_left = Bucket::kNever;
      for (const unsigned slot : bucket.occupied()) {
        if (!bucket.is_timed(slot)) continue;
        const int64_t expires_at = kind_->expiry_of(bucket.item(slot));
        if (expires_at < now) {
          expired.push_back(bucket.item(slot));
        } else {
          earliest_left = std::min(earliest_left, expires_at);
        }
      }
      bucket.set_earliest(earliest_left);
    }
    if (bucket.timed != 0) segment.earliest = std::min(segment.earliest, bucket.earliest());
  }
}

size_t HashTable::estimate_expired(int64_t now) const {
  if (earliest_ >= now) return 0;
  size_t expired = 0;
  size_t counted = 0;
  size_t suspects = 0;
  for (size_t index = 0; index < directory_size(); index += span_of(directory_[index])) {
    const Segment& segment = directory_[index];
    if (segment.timed_size == 0 || segment.earliest >= now) continue;
    if (++suspects > kSegmentsCountedExactly) continue;
    ++counted;
    for (const Bucket& bucket : std::span(segment.buckets, bucket_count())) {
      if (!may_be_expired(bucket, now)) continue;
      prefetch_items(bucket);
      for (const unsigned slot : bucket.occupied()) {
        if (bucket.is_timed(slot) && kind_->expiry_of(bucket.item(slot)) < now) ++expired;
      }
    }
  }
  return counted == 0 ? 0 : std::min(timed_size_, expired * suspects / counted);
}

uint64_t HashTable::compact(HeapAccount& account, uint64_t cursor, FunctionRef<void*(void*)> move) {
  if (directory_ == nullptr) return 0;
  Heap& heap = account.heap();
  heap.relocate(directory_);
  const size_t index = first_index_of(cursor << kCursorShift);
  const auto writable = [&] { return writable_segment(account, position_of(index)).buckets; };
  if (heap.should_move(directory_[index].buckets)) {
    point_at(index, static_cast<Bucket*>(heap.move_if_needed(writable())));
  }
  for (const Bucket& bucket : std::span(directory_[index].buckets, bucket_count())) {
    prefetch_items(bucket);
  }
  for (unsigned position = 0; position < bucket_count(); ++position) {
    for (const unsigned slot : directory_[index].buckets[position].occupied()) {
      void* const item = directory_[index].buckets[position].item(slot);
      if (void* moved = move(item); moved != item) writable()[position].set_item(slot, moved);
    }
  }
  return position_of(index + span_of(directory_[index])) >> kCursorShift;
}

}  // namespace cowbell
