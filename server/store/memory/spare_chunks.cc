#include "server/store/memory/spare_chunks.h"

#include <sys/mman.h>

#include "common/worker.h"

namespace cowbell {

SpareChunks::SpareChunks(ChunkSpace& space, Worker& worker) : space_(space), worker_(worker) {
  space.on_shortage([this] { supply(); });
}

void SpareChunks::open_oldest() {
  space_.put_into_use(chunks_.front());
  chunks_.pop_front();
  ++opened_;
}

// With none ready, the heap takes another chunk and faults it in itself, so two cores share the
// work.
void SpareChunks::supply() {
  // More spares than there were at the fork would add to what the save costs.
  const size_t wanted = space_.frozen() ? chunks_.size() : kWanted;
  if (oldest_is_ready()) open_oldest();
  while (chunks_.size() < wanted && space_.resident_bytes() >= kSmallestHeapBytes) {
    const std::optional<size_t> chunk = space_.set_aside();
    if (!chunk) return;
    chunks_.push_back(*chunk);
    volatile char* start = space_.base() + chunks_.back() * kChunkBytes;
    worker_.post([this, start] {
      *start = 0;
      ++touched_;
    });
  }
}

void SpareChunks::tick() {
  while (oldest_is_ready() && space_.resident_bytes() < kSmallestHeapBytes) open_oldest();
}

void SpareChunks::advise_all(int advice) const {
  for (const size_t chunk : chunks_)
    madvise(space_.base() + chunk * kChunkBytes, kChunkBytes, advice);
}

// Not MADV_DONTFORK: the child's own allocations could land in the holes that it leaves, and be
// wiped when the child gives that part of the heap back.
void SpareChunks::hide_from_fork() { advise_all(MADV_WIPEONFORK); }
void SpareChunks::after_fork() { advise_all(MADV_KEEPONFORK); }

}  // namespace cowbell
