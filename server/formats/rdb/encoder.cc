#include "server/formats/rdb/encoder.h"

#include <lzf.h>

#include <bit>
#include <utility>

#include "common/numbers.h"

namespace cowbell::rdb {
namespace {

constexpr size_t kLongestIntegerText = 11;
constexpr size_t kLongestNeverCompressed = 20;
constexpr int kLongestCompressionPause = 255;
// A string longer than this is judged by a sample of itself, and not by its neighbours.
constexpr size_t kLongestUnsampled = size_t{64} << 10;
constexpr size_t kCompressionSample = size_t{4} << 10;

}  // namespace

void Encoder::length(uint64_t length) {
  if (length < 1 << 6) {
    output_.put_byte(length);
  } else if (length < 1 << 14) {
    output_.put_byte(kLength14 | length >> 8);
    output_.put_byte(length & 0xFF);
  } else if (length <= UINT32_MAX) {
    output_.put_byte(kLength32);
    output_.put_raw(__builtin_bswap32(length));
  } else {
    output_.put_byte(kLength64);
    output_.put_raw(__builtin_bswap64(length));
  }
}

void Encoder::string(std::string_view bytes, OddsBySize& odds) {
  if (bytes.size() <= kLongestIntegerText && put_as_integer(bytes)) return;
  if (compress_ && bytes.size() > kLongestNeverCompressed && bytes.size() <= UINT32_MAX &&
      put_compressed(bytes, odds[std::bit_width(bytes.size())])) {
    return;
  }
  length(bytes.size());
  output_.put(bytes);
}

bool Encoder::put_as_integer(std::string_view bytes) {
  if (bytes.empty() || bytes[0] > '9') return false;
  const std::optional<int64_t> integer = parse_int64(bytes);
  if (!integer || !std::in_range<int32_t>(*integer)) return false;
  if (std::in_range<int8_t>(*integer)) {
    output_.put_byte(kStringInt8);
    output_.put_raw(static_cast<int8_t>(*integer));
  } else if (std::in_range<int16_t>(*integer)) {
    output_.put_byte(kStringInt16);
    output_.put_raw(static_cast<int16_t>(*integer));
  } else {
    output_.put_byte(kStringInt32);
    output_.put_raw(static_cast<int32_t>(*integer));
  }
  return true;
}

// Returns the compressed size, or 0 unless that saves an eighth and pays for the longer header.
size_t Encoder::compress(std::string_view bytes) {
  const size_t worthwhile = bytes.size() - std::max<size_t>(bytes.size() / 8, 4);
  if (compressed_.size() < worthwhile) compressed_.resize(worthwhile);
  return lzf_compress(bytes.data(), bytes.size(), compressed_.data(), worthwhile);
}

bool Encoder::put_compressed(std::string_view bytes, Odds& odds) {
  if (bytes.size() > kLongestUnsampled) {
    if (compress(bytes.substr(bytes.size() / 2, kCompressionSample)) == 0) return false;
  } else if (odds.untried > 0) {
    --odds.untried;
    return false;
  }
  const size_t size = compress(bytes);
  if (size == 0) {
    odds.untried = odds.pause;
    odds.pause = std::min(2 * odds.pause + 1, kLongestCompressionPause);
    return false;
  }
  odds.pause = 0;
  output_.put_byte(kStringLzf);
  length(size);
  length(bytes.size());
  output_.put({compressed_.data(), size});
  return true;
}

}  // namespace cowbell::rdb
