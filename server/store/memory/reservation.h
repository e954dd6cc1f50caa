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
  // Makes at least the first `bytes` usable.
  void commit(size_t bytes);

 private:
  char* mapping_;
  char* start_;
  size_t size_;
  size_t committed_ = 0;
};

}  // namespace cowbell
