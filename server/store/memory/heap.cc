#include "server/store/memory/heap.h"

#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/kernel.h"
#include "server/store/memory/slab.h"

namespace cowbell {

namespace {

constexpr size_t kBitmapWords = kUnitBytes / kSmallestBlock / 64;
// Copying more than this would hold clients up, so compaction leaves such blocks where they are.
constexpr size_t kLargestMovableBlock = kChunkBytes;
constexpr size_t kDenseChunkBytes = kChunkBytes / 100 * 92;

// The fewest units that leave under 1% over.
constexpr size_t units_for_blocks_of(size_t bytes) {
  size_t units = 1;
  while (units * kUnitBytes % bytes > units * kUnitBytes / 128) ++units;
  return units;
}

}  // namespace

void Heap::Link::unlink() const {
  previous->next = next;
  next->previous = previous;
}

void Heap::Link::insert_after(Link& position) {
  previous = &position;
  next = position.next;
  next->previous = this;
  position.next = this;
}

void Heap::Link::take_all_from(Link& list) {
  if (list.next == &list) return;
  list.previous->next = next;
  next->previous = list.previous;
  next = list.next;
  next->previous = this;
  list.make_empty_list();
}

size_t Heap::default_capacity() {
  const size_t ram = physical_memory_bytes();
  return std::max(4 * ram, size_t{16} << 30);
}

Heap::Heap(size_t capacity)
    : space_(capacity),
      slab_table_(space_.capacity() / kUnitBytes * sizeof(Slab), Reservation::InChild::kAbsent),
      bitmaps_(space_.capacity() / kUnitBytes * kBitmapWords * 8, Reservation::InChild::kAbsent) {
  for (Link& list : open_) list.make_empty_list();
  for (Link& list : parked_) list.make_empty_list();
}

Heap::~Heap() { ASAN_UNPOISON_MEMORY_REGION(space_.base(), space_.chunk_count() * kChunkBytes); }

uint64_t* Heap::bitmap_of(const Slab& slab) const {
  return reinterpret_cast<uint64_t*>(bitmaps_.start()) + slab.head * kBitmapWords;
}

Heap::Slab& Heap::new_slab(size_t units, Zone zone) {
  const size_t head = space_.take_units(units, zone);
  slab_table_.commit((head + units) * sizeof(Slab));
  bitmaps_.commit((head + 1) * kBitmapWords * 8);
  Slab* slab = reinterpret_cast<Slab*>(slab_table_.start()) + head;
  *slab = {};
  for (size_t unit = 0; unit < units; ++unit) slab[unit].head = head;
  slab->units = units;
  ASAN_POISON_MEMORY_REGION(space_.base() + slab->offset(), slab->bytes());
  return *slab;
}

void* Heap::allocate(size_t bytes, Zone zone) {
  used_bytes_ += rounded_size(bytes);
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return take_block(bytes, zone);
}

void* Heap::take_block(size_t bytes, Zone zone) {
  if (bytes > kLargestSlabBlock) return allocate_large(bytes, zone);
  const size_t size_class = size_class_of(bytes);
  const size_t list_index = static_cast<size_t>(zone) * kSizeClasses + size_class;
  Link& list = open_[list_index];
  while (compacting_ && list.next != &list && is_in_closed_chunk(*static_cast<Slab*>(list.next))) {
    Link& closed = *list.next;
    closed.unlink();
    closed.insert_after(parked_[list_index]);
  }
  if (list.next == &list) {
    const size_t block_bytes = bytes_of_size_class(size_class);
    Slab& fresh = new_slab(units_for_blocks_of(block_bytes), zone);
    fresh.block_bytes = block_bytes;
    fresh.reciprocal = UINT32_MAX / block_bytes + 1;
    fresh.capacity = fresh.bytes() / block_bytes;
    fresh.list = list_index;
    fresh.insert_after(list);
    std::fill_n(bitmap_of(fresh), (fresh.capacity + 63) / 64, 0);
  }

  auto& slab = *static_cast<Slab*>(list.next);
  uint64_t* taken = bitmap_of(slab);
  while (~taken[slab.first_free_word] == 0) ++slab.first_free_word;
  uint64_t& word = taken[slab.first_free_word];
  const size_t index = slab.first_free_word * 64 + std::countr_one(word);
  word |= word + 1;
  if (++slab.used == slab.capacity) slab.unlink();

  const size_t offset = slab.offset() + index * slab.block_bytes;
  space_.live_bytes(offset / kChunkBytes) += slab.block_bytes;
  ASAN_UNPOISON_MEMORY_REGION(space_.base() + offset, slab.block_bytes);
  return space_.base() + offset;
}

void* Heap::allocate_large(size_t bytes, Zone zone) {
  Slab& slab = new_slab(rounded_size(bytes) / kUnitBytes, zone);
  slab.capacity = 1;
  count_large(slab, 1);
  ASAN_UNPOISON_MEMORY_REGION(space_.base() + slab.offset(), slab.bytes());
  return space_.base() + slab.offset();
}

void Heap::count_large(const Slab& slab, int sign) {
  for (size_t unit = slab.head; unit < slab.head + slab.units; ++unit) {
    space_.live_bytes(unit / kUnitsPerChunk) += sign * static_cast<int32_t>(kUnitBytes);
  }
}

size_t Heap::free(void* block) {
  const size_t bytes = return_block(block);
  used_bytes_ -= bytes;
  return bytes;
}

size_t Heap::return_block(void* block) {
  Slab& slab = slab_of(block);
  const size_t bytes = slab.block_size();
  ASAN_POISON_MEMORY_REGION(block, bytes);
  if (slab.block_bytes == 0) {
    count_large(slab, -1);
    drop_notes(slab);
    space_.return_units(slab.head, slab.units);
    return bytes;
  }

  const size_t offset = offset_of(block);
  const size_t index = slab.index_at(offset);
  if (slab.notes != nullptr) slab.notes[index] = 0;
  space_.live_bytes(offset / kChunkBytes) -= slab.block_bytes;
  bitmap_of(slab)[index / 64] &= ~(uint64_t{1} << index % 64);
  slab.first_free_word = std::min<size_t>(slab.first_free_word, index / 64);
  if (slab.used-- == slab.capacity) {
    slab.insert_after((is_shared(block) ? parked_ : open_)[slab.list]);
  }
  if (slab.used == 0) {
    slab.unlink();
    drop_notes(slab);
    space_.return_units(slab.head, slab.units);
  }
  return bytes;
}

size_t Heap::usable_size(const void* block) const { return slab_of(block).block_size(); }

void Heap::freeze() {
  end_compaction();
  for (size_t list = 0; list < open_.size(); ++list) parked_[list].take_all_from(open_[list]);
  space_.freeze();
  child_gone_ = false;
}

void Heap::thaw() {
  space_.thaw();
  reopen_parked_slabs();
}

// They go to the front, so that old holes are refilled before fresh slabs are.
void Heap::reopen_parked_slabs() {
  for (size_t list = 0; list < open_.size(); ++list) open_[list].take_all_from(parked_[list]);
}

bool Heap::is_shared(const Slab& slab) const {
  return space_.is_shared(slab.head / kUnitsPerChunk) ||
         space_.is_shared((slab.head + slab.units - 1) / kUnitsPerChunk);
}

bool Heap::is_in_closed_chunk(const Slab& slab) const {
  return space_.is_closed(slab.head / kUnitsPerChunk) ||
         space_.is_closed((slab.head + slab.units - 1) / kUnitsPerChunk);
}

// A block that is too large to move covers the first or the last unit of each chunk it touches.
bool Heap::is_pinned(size_t chunk) const {
  const auto holds_immovable = [this](size_t unit) {
    return space_.is_taken(unit) &&
           usable_size(space_.base() + unit * kUnitBytes) > kLargestMovableBlock;
  };
  return holds_immovable(chunk * kUnitsPerChunk) ||
         holds_immovable((chunk + 1) * kUnitsPerChunk - 1);
}

bool Heap::close_sparse_chunks(Zone zone) {
  std::vector<std::pair<size_t, size_t>> sparse;  // Live bytes, chunk.
  size_t room = 0;
  size_t live = 0;
  for (size_t chunk = 0; chunk < space_.chunk_count(); ++chunk) {
    if (!space_.is_resident(chunk) || space_.zone(chunk) != zone) continue;
    const size_t bytes = std::min<size_t>(space_.live_bytes(chunk), kChunkBytes);
    live += bytes;
    room += kChunkBytes - bytes;
    if (bytes < kDenseChunkBytes && !is_pinned(chunk)) sparse.emplace_back(bytes, chunk);
  }
  std::sort(sparse.begin(), sparse.end());

  // A closed chunk is released only as the pass ends, so close no more than the room in the others
  // can take, give or take a little. Each one costs its own room and room for its blocks.
  const size_t closing = std::min(sparse.size(), (room + live / 32) / kChunkBytes);
  for (size_t rank = 0; rank < closing; ++rank) space_.close(sparse[rank].second);
  return closing > 0;
}

bool Heap::begin_compaction() {
  for (const Zone zone : {Zone::kValues, Zone::kTables}) compacting_ |= close_sparse_chunks(zone);
  return compacting_;
}

void Heap::end_compaction() {
  if (!compacting_) return;
  compacting_ = false;
  space_.reopen_all();
  reopen_parked_slabs();
}

bool Heap::should_move(const void* block) const {
  if (!compacting_) return false;
  const Slab& slab = slab_of(block);
  return is_in_closed_chunk(slab) && slab.block_size() <= kLargestMovableBlock;
}

void* Heap::move_if_needed(void* block) {
  if (!should_move(block)) return block;
  const size_t bytes = usable_size(block);
  void* copy = allocate(bytes, space_.zone(offset_of(block) / kChunkBytes));
  std::memcpy(copy, block, bytes);
  if (const uint32_t kept = note(block)) set_note(copy, kept);
  free(block);
  return copy;
}

}  // namespace cowbell
