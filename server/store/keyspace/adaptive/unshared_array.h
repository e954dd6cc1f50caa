#pragma once

#include <optional>

#include "server/store/memory/reservation.h"

namespace cowbell {

// An array that is left out of a fork, so that writing to it during a save copies no page. Its
// items start as zeros.
template <typename Item>
class UnsharedArray {
 public:
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * sizeof(Item); }
  Item& operator[](size_t index) const { return reinterpret_cast<Item*>(memory_->start())[index]; }

  void reset(size_t size) {
    size_ = size;
    memory_.reset();
    if (size != 0) memory_.emplace(bytes(), Reservation::InChild::kAbsent).commit(bytes());
  }

 private:
  std::optional<Reservation> memory_;
  size_t size_ = 0;
};

}  // namespace cowbell
