#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace cowbell {

// A chunk is one huge page. A unit is the step in which slabs and large blocks take space.
inline constexpr size_t kChunkBytes = size_t{2} << 20;
inline constexpr size_t kUnitsPerChunk = 64;
inline constexpr size_t kUnitBytes = kChunkBytes / kUnitsPerChunk;

inline constexpr size_t kSmallestBlock = 16;
inline constexpr size_t kLargestSlabBlock = size_t{256} << 10;

// Classes step by 8 bytes up to 128, and then eight times to each doubling.
constexpr size_t size_class_of(size_t bytes) {
  if (bytes <= 128) return bytes <= kSmallestBlock ? 0 : (bytes - 9) / 8;
  const size_t shift = std::bit_width(bytes - 1) - 4;
  return (shift - 4) * 8 + ((bytes - 1) >> shift) + 7;
}

constexpr size_t bytes_of_size_class(size_t size_class) {
  if (size_class < 15) return kSmallestBlock + size_class * 8;
  return (9 + (size_class - 15) % 8) << (4 + (size_class - 15) / 8);
}

inline constexpr size_t kSizeClasses = size_class_of(kLargestSlabBlock) + 1;

// What an allocation of `bytes` really takes.
constexpr size_t rounded_size(size_t bytes) {
  if (bytes <= kLargestSlabBlock) return bytes_of_size_class(size_class_of(bytes));
  return (bytes + kUnitBytes - 1) / kUnitBytes * kUnitBytes;
}

}  // namespace cowbell
