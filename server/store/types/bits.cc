#include "server/store/types/bits.h"

#include <cstring>

namespace cowbell {
namespace {

bool bit_at(std::string_view bytes, uint64_t offset) {
  return offset / 8 < bytes.size() && (bytes[offset / 8] & (0x80 >> offset % 8)) != 0;
}

uint64_t word_of_bits_at(std::string_view bytes, uint64_t offset) {
  uint64_t word;
  std::memcpy(&word, &bytes[offset / 8], sizeof word);
  return word;
}

constexpr uint64_t kBitsPerLine = 512;

}  // namespace

uint64_t read_bits(std::string_view bytes, uint64_t offset, int width) {
  uint64_t value = 0;
  for (int i = 0; i < width; ++i) value = value << 1 | (bit_at(bytes, offset + i) ? 1 : 0);
  return value;
}

void write_bits(std::span<char> bytes, uint64_t offset, int width, uint64_t value) {
  for (uint64_t at = offset + width; at-- > offset; value >>= 1) {
    const int mask = 0x80 >> at % 8;
    char& byte = bytes[at / 8];
    byte = static_cast<char>((value & 1) != 0 ? byte | mask : byte & ~mask);
  }
}

#ifdef __x86_64__
[[gnu::target("popcnt")]]
#endif
uint64_t
count_set_bits(std::string_view bytes, BitRange range) {
  uint64_t count = 0;
  uint64_t at = range.first;
  for (; at < range.end && at % 8 != 0; ++at) count += bit_at(bytes, at) ? 1 : 0;
  for (; at + kBitsPerLine <= range.end; at += kBitsPerLine) {
    const char* line = &bytes[at / 8];
#pragma GCC unroll 8
    for (uint64_t bit = 0; bit < kBitsPerLine; bit += 64) {
      count += __builtin_popcountll(word_of_bits_at({line, kBitsPerLine / 8}, bit));
    }
  }
  for (; at + 64 <= range.end; at += 64) count += __builtin_popcountll(word_of_bits_at(bytes, at));
  for (; at < range.end; ++at) count += bit_at(bytes, at) ? 1 : 0;
  return count;
}

std::optional<uint64_t> find_bit(std::string_view bytes, BitRange range, bool bit) {
  const uint64_t barren = bit ? 0 : UINT64_MAX;
  const auto is_barren_line = [&](uint64_t at) {
    const std::string_view line(&bytes[at / 8], kBitsPerLine / 8);
    uint64_t others = 0;
#pragma GCC unroll 8
    for (uint64_t next = 0; next < kBitsPerLine; next += 64)
      others |= word_of_bits_at(line, next) ^ barren;
    return others == 0;
  };
  for (uint64_t at = range.first; at < range.end;) {
    if (at % 8 == 0 && at + kBitsPerLine <= range.end && is_barren_line(at)) {
      at += kBitsPerLine;
    } else if (at % 8 == 0 && at + 64 <= range.end && word_of_bits_at(bytes, at) == barren) {
      at += 64;
    } else if (bit_at(bytes, at++) == bit) {
      return at - 1;
    }
  }
  return std::nullopt;
}

}  // namespace cowbell
