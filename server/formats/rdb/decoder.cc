#include "server/formats/rdb/decoder.h"

#include <lzf.h>

#include <cmath>

#include "common/numbers.h"

namespace cowbell::rdb {
namespace {

// Three bytes of LZF give at most 264.
constexpr uint64_t kLzfGreatestRatio = 88;
constexpr uint64_t kUnprovenBytes = uint64_t{128} << 10;
constexpr uint64_t kMostItemsReserved = uint64_t{1} << 20;

uint64_t checked_string_size(uint64_t size) {
  if (size > Decoder::kLongestString) throw Unreadable{"a string claims to be 2 GB or longer"};
  return size;
}

}  // namespace

uint64_t Decoder::length_from(uint8_t first) {
  if (first < kLength14) return first;
  if (first < kLength32) return (first & 0x3F) << 8 | raw<uint8_t>();
  if (first == kLength32) return __builtin_bswap32(raw<uint32_t>());
  if (first == kLength64) return __builtin_bswap64(raw<uint64_t>());
  throw Unreadable{"a length is malformed"};
}

std::string_view Decoder::string() {
  switch (const auto first = raw<uint8_t>()) {
    case kStringInt8: return integer_text(raw<int8_t>());
    case kStringInt16: return integer_text(raw<int16_t>());
    case kStringInt32: return integer_text(raw<int32_t>());
    case kStringLzf: return decompress();
    default: return input_.take(checked_string_size(length_from(first)));
  }
}

std::string_view Decoder::integer_text(int64_t integer) {
  return decoded_ = NumberText(integer).view();
}

std::string_view Decoder::decompress() {
  const uint64_t stored_size = checked_string_size(length());
  const uint64_t size = checked_string_size(length());
  const std::string_view stored = input_.take(stored_size);
  if (size != 0 && size <= stored_size * kLzfGreatestRatio) {
    if (decoded_.size() < size) decoded_.resize(size);
    if (lzf_decompress(stored.data(), stored.size(), decoded_.data(), size) == size) {
      return {decoded_.data(), size};
    }
  }
  throw Unreadable{"a compressed string is malformed"};
}

double Decoder::text_score() {
  switch (const auto size = raw<uint8_t>()) {
    case 253: return NAN;
    case 254: return INFINITY;
    case 255: return -INFINITY;
    default: return parse_double(input_.take(size)).value_or(NAN);
  }
}

size_t Decoder::plausible(uint64_t count) const {
  return std::min({count, input_.remaining().value_or(kUnprovenBytes) / 2, kMostItemsReserved});
}

}  // namespace cowbell::rdb
