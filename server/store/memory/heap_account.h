#pragma once

#include <cstddef>

#include "server/store/memory/heap.h"

namespace cowbell {

// Takes the blocks that a background thread is done with, since only the command thread may free.
class BlockSink {
 public:
  virtual ~BlockSink() = default;
  virtual void take(void* block) = 0;
};

// One owner's share of the heap, so that its size is known without a walk.
class HeapAccount {
 public:
  explicit HeapAccount(Heap& heap) : heap_(&heap) {}

  Heap& heap() const { return *heap_; }
  // Includes the accounts that are attached to this one.
  size_t bytes() const { return bytes_; }

  void* allocate(size_t bytes, Zone zone = Zone::kValues) {
    add(rounded_size(bytes));
    return heap_->allocate(bytes, zone);
  }
  void free(void* block) {
    if (sink_ != nullptr) {
      sink_->take(block);
    } else {
      add(-heap_->free(block));
    }
  }
  // Keeps the first `kept` bytes. Stays in place if the size class is the same and no child shares
  // the block, so resizing to the same size is also how to get a block that is cheap to write.
  void* resize(void* block, size_t kept, size_t bytes);

  // Counts a block that was allocated before the account existed.
  void adopt(const void* block) { add(heap_->usable_size(block)); }
  // Stops counting a block, for another account to adopt.
  void disown(const void* block) { add(-heap_->usable_size(block)); }
  // One level only. Null detaches.
  void attach_to(HeapAccount* parent);
  // From now on free() is all that may be called, from any one thread.
  void divert_frees_to(BlockSink& sink) { sink_ = &sink; }

 private:
  void add(size_t bytes) {
    bytes_ += bytes;
    if (parent_ != nullptr) parent_->bytes_ += bytes;
  }

  Heap* heap_;
  HeapAccount* parent_ = nullptr;
  BlockSink* sink_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace cowbell
