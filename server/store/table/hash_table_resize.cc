// Every resize dissolves one or two segments, creates their successors and places the items anew.

#include <algorithm>
#include <cstring>

#include "server/store/memory/heap_account.h"
#include "server/store/table/hash_table.h"

namespace cowbell {
namespace {

// Well short of the 448 items at which a segment splits, so that churn does not alternate the two.
constexpr size_t kMergeAtItems = 352;
// Leaves room for chance, so that hardly any reserved segment has to split.
constexpr size_t kReservedItemsPerSegment = 400;

}  // namespace

class HashTable::Gathered {
 public:
  struct Item {
    void* address;
    bool timed;
  };

  void add(void* address, bool timed) {
    __builtin_prefetch(address);
    items_[size_++] = {address, timed};
  }
  const Item* begin() const { return items_.data(); }
  const Item* end() const { return items_.data() + size_; }

 private:
  std::array<Item, kMaxSegmentSlots> items_;
  size_t size_ = 0;
};

HashTable::Segment* HashTable::new_directory(HeapAccount& account, unsigned depth) {
  auto* directory = static_cast<Segment*>(account.allocate(directory_bytes(depth), Zone::kTables));
  std::memset(directory + (size_t{1} << depth), 0, group_count(depth) * sizeof(uint32_t));
  return directory;
}

void HashTable::create_segment(HeapAccount& account, size_t index, unsigned depth) {
  const size_t bytes = bucket_count() * sizeof(Bucket);
  auto* buckets =
      static_cast<Bucket*>(std::memset(account.allocate(bytes, Zone::kTables), 0, bytes));
  const Segment segment{buckets, Bucket::kNever, 0, 0, static_cast<uint8_t>(depth)};
  std::fill_n(directory_ + index, span_of(segment), segment);
  ++segments_;
  if (depth == depth_) ++deepest_segments_;
}

void HashTable::dissolve_segment(HeapAccount& account, size_t index, Gathered& items) {
  Segment& segment = directory_[index];
  for (unsigned position = 0; position < bucket_count(); ++position) {
    const Bucket& bucket = segment.buckets[position];
    for (const unsigned slot : bucket.occupied())
      items.add(bucket.item(slot), bucket.is_timed(slot));
  }
  size_ -= segment.size;
  count_timed(segment, -segment.timed_size);
  --segments_;
  if (segment.depth == depth_) --deepest_segments_;
  account.free(segment.buckets);
}

void HashTable::place_all(const Gathered& items) {
  for (const auto& [item, timed] : items) {
    const uint64_t item_hash = hash(kind_->key_of(item));
    place(directory_[first_index_of(item_hash)], item_hash, item,
          timed ? kind_->expiry_of(item) : kNoExpiry);
  }
}

void HashTable::resize_directory(HeapAccount& account, unsigned depth) {
  const size_t size = size_t{1} << depth;
  Segment* resized = new_directory(account, depth);
  deepest_segments_ = 0;
  for (size_t index = 0; index < size; ++index) {
    resized[index] = directory_[index << depth_ >> depth];
    if (resized[index].depth == depth) ++deepest_segments_;
  }
  account.free(directory_);
  directory_ = resized;
  depth_ = depth;
  if (group_count(depth) == 0) return;
  for (size_t index = 0; index < size; index += span_of(directory_[index])) {
    timed_by_group()[index >> group_shift()] += directory_[index].timed_size;
  }
}

void HashTable::resize_only_segment(HeapAccount& account, unsigned bucket_bits) {
  Gathered items;
  dissolve_segment(account, 0, items);
  bucket_bits_ = bucket_bits;
  create_segment(account, 0, 0);
  place_all(items);
}

void HashTable::grow(HeapAccount& account, uint64_t hash) {
  const unsigned depth = writable_segment(account, hash).depth + 1;
  if (bucket_bits_ < kMaxBucketBits) return resize_only_segment(account, bucket_bits_ + 1);
  if (depth > depth_) resize_directory(account, depth);
  const size_t index = first_index_of(hash);
  const size_t half = span_of(directory_[index]) / 2;
  Gathered items;
  dissolve_segment(account, index, items);
  create_segment(account, index, depth);
  create_segment(account, index + half, depth);
  place_all(items);
}

bool HashTable::shrink(HeapAccount& account, uint64_t hash) {
  if (depth_ == 0) {
    if (size_ == 0) clear(account);
    if (bucket_bits_ == 0 || size_ >= bucket_count() * 2) return false;
    resize_only_segment(account, bucket_bits_ - 1);
    return true;
  }
  const size_t index = first_index_of(hash);
  const Segment& segment = directory_[index];
  const size_t buddy_index = index ^ span_of(segment);
  const Segment& buddy = directory_[buddy_index];
  if (buddy.depth != segment.depth || segment.size + buddy.size > kMergeAtItems) return false;

  const unsigned depth = segment.depth - 1;
  Gathered items;
  dissolve_segment(account, index, items);
  dissolve_segment(account, buddy_index, items);
  create_segment(account, std::min(index, buddy_index), depth);
  place_all(items);
  if (deepest_segments_ == 0) resize_directory(account, depth_ - 1);
  return true;
}

void HashTable::reserve(HeapAccount& account, size_t items) {
  if (size_ != 0) return;
  clear(account);
  while (bucket_bits_ < kMaxBucketBits && items > bucket_count() * (Bucket::kSlots - 1)) {
    ++bucket_bits_;
  }
  while (bucket_bits_ == kMaxBucketBits && items >> depth_ > kReservedItemsPerSegment) ++depth_;
  const size_t size = size_t{1} << depth_;
  directory_ = new_directory(account, depth_);
  for (size_t index = 0; index < size; ++index) create_segment(account, index, depth_);
}

void HashTable::clear(HeapAccount& account) {
  for (size_t index = 0; index < directory_size(); index += span_of(directory_[index])) {
    account.free(directory_[index].buckets);
  }
  if (directory_ != nullptr) account.free(directory_);
  directory_ = nullptr;
  size_ = timed_size_ = sweep_position_ = 0;
  segments_ = deepest_segments_ = 0;
  depth_ = bucket_bits_ = 0;
  earliest_ = earliest_this_sweep_ = Bucket::kNever;
}

}  // namespace cowbell
