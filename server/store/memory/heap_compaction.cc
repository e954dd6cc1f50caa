// The heap's part in a compaction: which chunks to empty, and the moving of one block.

#include <algorithm>
#include <cstring>

#include "server/store/memory/heap.h"
#include "server/store/memory/slab.h"

namespace cowbell {
namespace {

// Copying more than this would hold clients up, so such blocks stay where they are. Each pins only
// the chunks at its two ends, which is little beside its own size.
constexpr size_t kLargestMovableBlock = 8 * kChunkBytes;
constexpr size_t kDenseChunkBytes = kChunkBytes / 100 * 92;
// Beside a child, a block that moves is held twice until the child lets go of it.
constexpr size_t kDenseChunkBytesBesideChild = kChunkBytes / 3 * 2;

}  // namespace

bool Heap::is_in_closed_chunk(const Slab& slab) const {
  return space_.is_closed(slab.first_chunk()) || space_.is_closed(slab.last_chunk());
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

// The blocks go to fresh chunks, so it moves at most a quarter of the data, and only for a gain
// that no ordinary save leaves to be had.
bool Heap::close_sparse_shared_chunks() {
  std::vector<std::pair<size_t, size_t>> sparse;  // Live bytes, chunk.
  for (size_t chunk = 0; chunk < space_.chunk_count(); ++chunk) {
    const size_t bytes = space_.live_bytes(chunk);
    if (space_.is_resident(chunk) && space_.is_shared(chunk) && bytes != 0 &&
        bytes < kDenseChunkBytesBesideChild && !is_pinned(chunk)) {
      sparse.emplace_back(bytes, chunk);
    }
  }
  std::sort(sparse.begin(), sparse.end());
  size_t closing = 0;
  size_t moved = 0;
  while (closing < sparse.size() && moved <= std::max(used_bytes_ / 4, 2 * kChunkBytes)) {
    moved += sparse[closing++].first;
  }
  if (closing * kChunkBytes - moved < used_bytes_ / 8 + 4 * kChunkBytes) return false;
  for (size_t rank = 0; rank < closing; ++rank) space_.close(sparse[rank].second);
  return true;
}

bool Heap::begin_compaction() {
  compaction_survives_forks_ = frozen();
  if (frozen()) return compacting_ = close_sparse_shared_chunks();
  for (const Zone zone : {Zone::kValues, Zone::kTables}) compacting_ |= close_sparse_chunks(zone);
  return compacting_;
}

void Heap::end_compaction() {
  if (!compacting_) return;
  compacting_ = false;
  space_.reopen_all();
  if (!frozen()) reopen_parked_slabs();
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
