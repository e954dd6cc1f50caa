#include "server/store/memory/given_back_chunks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "server/store/memory/reservation.h"

namespace cowbell {

GivenBackChunks::GivenBackChunks(size_t most_chunks)
    : most_chunks_(most_chunks), server_(getpid()) {
  void* mapping =
      mmap(nullptr, mapping_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) abort_out_of_memory(mapping_bytes());
  size_ = new (mapping) std::atomic<uint32_t>(0);
}

GivenBackChunks::~GivenBackChunks() { munmap(size_, mapping_bytes()); }

void GivenBackChunks::clear() { *size_ = 0; }

void GivenBackChunks::add(size_t chunk) {
  const uint32_t size = *size_;
  if (size == most_chunks_ || getpid() == server_) return;
  reinterpret_cast<uint32_t*>(size_ + 1)[size] = chunk;
  size_->store(size + 1, std::memory_order_release);
}

}  // namespace cowbell
