#pragma once

// Redis's intset, byte for byte: width (4) | count (4) | ascending little-endian integers.

#include <cstdint>
#include <string_view>

#include "server/store/types/value.h"

namespace cowbell {

// A view of a valid intset. No bytes at all read as an empty one.
class Intset {
 public:
  // Whether untrusted bytes are safe to view, and in order.
  static bool is_valid(std::string_view bytes);

  explicit Intset(std::string_view bytes);

  size_t size() const { return size_; }
  size_t width() const { return width_; }
  int64_t operator[](size_t index) const;
  // How many members are less than `value`.
  size_t lower_bound(int64_t value) const;
  bool has_at(size_t index, int64_t value) const {
    return index < size_ && (*this)[index] == value;
  }
  bool contains(int64_t value) const { return has_at(lower_bound(value), value); }

 private:
  const char* members_ = nullptr;
  size_t width_ = 0;
  size_t size_ = 0;
};

// For a cell that holds an intset or no bytes. `index` is the value's lower_bound().
void insert_into_intset(ValueCell& cell, size_t index, int64_t value);
void erase_from_intset(ValueCell& cell, size_t index);

}  // namespace cowbell
