#include "server/store/memory/heap.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>

#include "server/store/memory/slab.h"

namespace cowbell {

namespace {

constexpr size_t kBitmapWords = kUnitBytes / kSmallestBlock / 64;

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

Heap::Slab* Heap::new_slab(size_t units, Zone zone) {
  const std::optional<size_t> taken = space_.take_units(units, zone);
  if (!taken) return nullptr;
  const size_t head = *taken;
  if (!slab_table_.try_commit((head + units) * sizeof(Slab)) ||
      !bitmaps_.try_commit((head + 1) * kBitmapWords * 8)) {
    space_.return_units(head, units);
    return nullptr;
  }
  Slab* slab = reinterpret_cast<Slab*>(slab_table_.start()) + head;
  *slab = {};
  for (size_t unit = 0; unit < units; ++unit) slab[unit].head = head;
  slab->units = units;
  ASAN_POISON_MEMORY_REGION(space_.base() + slab->offset(), slab->bytes());
  return slab;
}

// With no fresh space to be had, copy-on-write faults and an unfinished compaction are the lesser
// evils.
void* Heap::take_block_anywhere(size_t bytes, Zone zone) {
  bool gained = compacting_;
  end_compaction();
  for (size_t chunk = 0; chunk < space_.chunk_count(); ++chunk) {
    gained = gained || space_.is_shared(chunk);
    space_.stop_sharing(chunk);
  }
  if (!gained) abort_out_of_memory(bytes);
  reopen_parked_slabs();
  return take_block(bytes, zone);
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
    Slab* const made = new_slab(units_for_blocks_of(block_bytes), zone);
    if (made == nullptr) return take_block_anywhere(bytes, zone);
    Slab& fresh = *made;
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
  Slab* const made = new_slab(rounded_size(bytes) / kUnitBytes, zone);
  if (made == nullptr) return take_block_anywhere(bytes, zone);
  Slab& slab = *made;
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
    slab.insert_after((is_shared(slab) ? parked_ : open_)[slab.list]);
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
  if (!compaction_survives_forks_) end_compaction();
  for (size_t list = 0; list < open_.size(); ++list) parked_[list].take_all_from(open_[list]);
  space_.freeze();
  child_gone_ = false;
  chunks_taken_back_ = 0;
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
  return space_.is_shared(slab.first_chunk()) || space_.is_shared(slab.last_chunk());
}

void Heap::take_chunks_back() {
  constexpr size_t kChunksAtOnce = 64;
  const std::span<const uint32_t> given_back = space_.given_back().all();
  const size_t end = std::min(given_back.size(), chunks_taken_back_ + kChunksAtOnce);
  while (chunks_taken_back_ < end) {
    const size_t chunk = given_back[chunks_taken_back_++];
    if (!space_.is_shared(chunk)) continue;
    space_.stop_sharing(chunk);
    for (size_t unit = chunk * kUnitsPerChunk; unit < (chunk + 1) * kUnitsPerChunk; ++unit) {
      if (!space_.is_taken(unit)) continue;
      Slab& slab = slab_of(space_.base() + unit * kUnitBytes);
      if (slab.block_bytes == 0 || slab.used == slab.capacity || is_shared(slab)) continue;
      slab.unlink();
      slab.insert_after(open_[slab.list]);
    }
  }
}

}  // namespace cowbell
