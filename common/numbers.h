#pragma once

// Numbers as Redis reads and prints them.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cowbell {

// Only the canonical form: no '+', no spaces, no leading zeros, no "-0".
std::optional<int64_t> parse_int64(std::string_view text);
// What strtod takes, including "inf", but no NaN, leading space, overflow or underflow to zero.
std::optional<double> parse_double(std::string_view text);
std::optional<long double> parse_long_double(std::string_view text);

// A number's text, without an allocation.
class NumberText {
 public:
  explicit NumberText(int64_t value);
  // The fewest digits that read back as the same number, laid out as Redis 7.2 and later do.
  explicit NumberText(double value);

  std::string_view view() const { return {digits_.data(), size_}; }
  operator std::string_view() const { return view(); }

 private:
  std::array<char, 31> digits_;
  uint8_t size_;
};

// Fixed notation with up to 17 decimals and no trailing zeros, as INCRBYFLOAT stores it.
std::string format_long_double(long double value);

}  // namespace cowbell
