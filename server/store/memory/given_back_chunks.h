#pragma once

// The chunks that a forked child has unmapped, in a list that it shares with the server. From then
// on the server has those pages to itself, and can fill their holes without copying anything.

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cowbell {

class GivenBackChunks {
 public:
  explicit GivenBackChunks(size_t most_chunks);
  GivenBackChunks(const GivenBackChunks&) = delete;
  GivenBackChunks& operator=(const GivenBackChunks&) = delete;
  ~GivenBackChunks();

  // Requires that there is no child.
  void clear();
  // For the child. In the server itself, which gives nothing back as it saves, it does nothing.
  void add(size_t chunk);
  // In the order in which they were added.
  std::span<const uint32_t> all() const {
    return {reinterpret_cast<const uint32_t*>(size_ + 1), size_->load(std::memory_order_acquire)};
  }

 private:
  size_t mapping_bytes() const { return (most_chunks_ + 1) * sizeof(uint32_t); }

  size_t most_chunks_;
  pid_t server_;
  std::atomic<uint32_t>* size_;  // The list follows it.
};

}  // namespace cowbell
