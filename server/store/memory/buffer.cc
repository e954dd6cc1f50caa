#include "server/store/memory/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "server/store/memory/reservation.h"

namespace cowbell {
namespace {

// From this size on a buffer is a mapping of its own, which can grow without a copy.
constexpr size_t kMappedBufferBytes = size_t{128} << 10;

char* map_buffer(size_t bytes) {
  void* storage = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (storage == MAP_FAILED) return nullptr;
  madvise(storage, bytes, MADV_DONTFORK);
  return static_cast<char*>(storage);
}

}  // namespace

Buffer::~Buffer() {
  if (capacity() >= kMappedBufferBytes) {
    munmap(storage_, capacity());
  } else {
    std::free(storage_);
  }
}

void Buffer::make_room(size_t bytes) {
  const size_t held = size();
  const size_t consumed = start_ - storage_;
  // Moving down only past as many bytes as are moved keeps the cost for each byte constant.
  if (consumed >= held && held + bytes <= capacity()) {
    std::memcpy(storage_, start_, held);
    start_ = storage_;
    end_ = storage_ + held;
    return;
  }

  if (capacity() >= kMappedBufferBytes) {
    const size_t grown = std::bit_ceil(consumed + held + bytes);
    void* moved = mremap(storage_, capacity(), grown, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) abort_out_of_memory(grown);
    storage_ = static_cast<char*>(moved);
    start_ = storage_ + consumed;
    end_ = start_ + held;
    limit_ = storage_ + grown;
    return;
  }

  const size_t grown = std::bit_ceil(std::max({held + bytes, 2 * capacity(), size_t{256}}));
  Buffer larger;
  larger.storage_ =
      grown >= kMappedBufferBytes ? map_buffer(grown) : static_cast<char*>(std::malloc(grown));
  if (larger.storage_ == nullptr) abort_out_of_memory(grown);
  larger.start_ = larger.storage_;
  larger.end_ = std::copy(start_, end_, larger.start_);
  larger.limit_ = larger.storage_ + grown;
  swap(larger);
}

void Buffer::trim() {
  if (size() >= capacity() / 4) return;
  Buffer smaller;
  smaller.append(view());
  swap(smaller);
}

}  // namespace cowbell
