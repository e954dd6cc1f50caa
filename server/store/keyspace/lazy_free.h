#pragma once

// Frees large values and whole databases without holding up clients. The background thread does
// the slow part, walking the structure, and passes the blocks back in batches; the command thread
// then only clears a bit for each.
//
// The backlog does not count against maxmemory, so it must not outgrow it unseen. Whoever adds to a
// backlog that has let the heap grow first collects some, and past a bound frees the value at once.

#include <memory>

#include "server/store/keyspace/database.h"

namespace cowbell {

class Worker;

class LazyFree {
 public:
  LazyFree(Heap& heap, Worker& worker);
  ~LazyFree();

  // Work that is not worth a hand-over is done at once, whatever `freeing` says.
  void discard(Boxed* boxed, Freeing freeing);
  void discard(std::unique_ptr<Contents> contents, Freeing freeing);

  // Returns one batch to the heap, if one is ready.
  bool collect_batch();
  // Waits for the background thread and collects everything.
  void finish();

  // Values and keys that are on their way out, and the heap that they still hold.
  size_t pending_objects() const { return pending_objects_; }
  size_t pending_bytes() const { return pending_bytes_; }
  uint64_t freed_objects() const { return freed_objects_; }
  void reset_stats() { freed_objects_ = 0; }

 private:
  class Batches;

  bool make_way_for(size_t bytes);

  Heap& heap_;
  Worker& worker_;
  std::unique_ptr<Batches> batches_;
  size_t pending_objects_ = 0;
  size_t pending_bytes_ = 0;
  size_t heap_before_backlog_ = 0;
  uint64_t freed_objects_ = 0;
};

}  // namespace cowbell
