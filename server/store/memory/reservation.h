#pragma once

#include <cstddef>

namespace cowbell {

[[noreturn]] void abort_out_of_memory(size_t wanted_bytes);

// A range of address space that never moves. It costs nothing until a prefix is committed, and
// committed memory reads as zeros. It starts on a huge-page boundary.
class Reservation {
 public:
  enum class InChild { kInherited, kAbsent };

  Reservation(size_t size, InChild in_child);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  char* start() const { return start_; }
  size_t size() const { return size_; }
  // Makes at least the first `bytes` usable. False past its size, or if the kernel refuses, as it
  // may under strict overcommit.
  [[nodiscard]] bool try_commit(size_t bytes);
  void commit(size_t bytes) {
    if (!try_commit(bytes)) abort_out_of_memory(bytes - committed_);
  }

 private:
  char* mapping_;
  char* start_;
  size_t size_;
  size_t committed_ = 0;
};

}  // namespace cowbell
