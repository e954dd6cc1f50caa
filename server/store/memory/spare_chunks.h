#pragma once

// The first write to a chunk has the kernel find and clear a huge page. That takes milliseconds if
// it must compact memory, or if a hypervisor must supply it. For a large heap this does it ahead
// of need, on another thread.

#include <atomic>
#include <deque>

#include "server/store/memory/chunk_space.h"

namespace cowbell {

class Worker;

class SpareChunks {
 public:
  static constexpr size_t kWanted = 4;
  // Below this the spares would add more than 4% to the heap.
  static constexpr size_t kSmallestHeapBytes = 24 * kWanted * kChunkBytes;

  SpareChunks(ChunkSpace& space, Worker& worker);
  // The worker must have been drained.
  ~SpareChunks() { space_.on_shortage(nullptr); }

  // Bracket a fork. A spare that the child shared would be split by its first use.
  void hide_from_fork();
  void after_fork();
  // Gives the spares up if the heap has become small.
  void tick();

 private:
  bool oldest_is_ready() const { return touched_ > opened_; }
  void open_oldest();
  void supply();
  void advise_all(int advice) const;

  ChunkSpace& space_;
  Worker& worker_;
  std::deque<size_t> chunks_;
  size_t opened_ = 0;
  std::atomic<size_t> touched_ = 0;
};

}  // namespace cowbell
