#include "server/store/memory/heap_account.h"

#include <cstring>

namespace cowbell {

void* HeapAccount::resize(void* block, size_t kept, size_t bytes) {
  if (rounded_size(bytes) == heap_->usable_size(block) && !heap_->is_shared(block)) return block;
  void* resized = allocate(bytes);
  std::memcpy(resized, block, kept);
  free(block);
  return resized;
}

void HeapAccount::attach_to(HeapAccount* parent) {
  if (parent_ != nullptr) parent_->bytes_ -= bytes_;
  parent_ = parent;
  if (parent_ != nullptr) parent_->bytes_ += bytes_;
}

}  // namespace cowbell
