#pragma once

// A string as a row of bits, numbered from the high bit of its first byte.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace cowbell {

// Bits from `first` up to, but without, `end`. They must lie within the string.
struct BitRange {
  uint64_t first = 0;
  uint64_t end = 0;
};

// Up to 64 bits as a number, the first one highest. Those past the string's end are 0.
uint64_t read_bits(std::string_view bytes, uint64_t offset, int width);
// Stores the low `width` bits of `value`. Requires that they fit in the string.
void write_bits(std::span<char> bytes, uint64_t offset, int width, uint64_t value);

uint64_t count_set_bits(std::string_view bytes, BitRange range);
std::optional<uint64_t> find_bit(std::string_view bytes, BitRange range, bool bit);

}  // namespace cowbell
