#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>
#include <utility>

namespace cowbell {

// A queue of bytes on their way to or from a socket or a file. It is outside the heap, and once
// large it is left out of forks: a child must not touch a buffer that it inherited.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  char* data() { return start_; }
  std::string_view view() const { return {start_, size()}; }
  size_t size() const { return end_ - start_; }
  bool empty() const { return start_ == end_; }
  size_t capacity() const { return limit_ - storage_; }
  size_t room() const { return limit_ - end_; }

  // Returns where to write up to `bytes`; commit() then says how many were written.
  char* reserve(size_t bytes) {
    if (room() < bytes) make_room(bytes);
    return end_;
  }
  void commit(size_t bytes) { end_ += bytes; }
  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(reserve(bytes.size()), bytes.data(), bytes.size());
    commit(bytes.size());
  }

  // Drops bytes from the front.
  void consume(size_t bytes) {
    start_ += bytes;
    if (empty()) clear();
  }
  void truncate(size_t size) { end_ = start_ + size; }
  void clear() { start_ = end_ = storage_; }
  // Gives memory back if most of it is unused.
  void trim();

 private:
  void make_room(size_t bytes);
  void swap(Buffer& other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(start_, other.start_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }

  char* storage_ = nullptr;
  char* start_ = nullptr;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace cowbell
