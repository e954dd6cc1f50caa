#include "common/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace cowbell {
namespace {

// Room for the largest long double in fixed notation, and Redis's limit on one's text.
constexpr size_t kLongDoubleChars = 5 * 1024;

bool is_digit(char character) { return character >= '0' && character <= '9'; }

template <typename Float>
std::optional<Float> parse_with_libc(std::string_view text, Float (*convert)(const char*, char**)) {
  if (text.empty() || std::isspace(static_cast<unsigned char>(text.front())) != 0) return {};
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const Float value = convert(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(value) || value == 0);
  if (end != terminated.data() + terminated.size() || out_of_range || std::isnan(value)) return {};
  return value;
}

}  // namespace

std::optional<int64_t> parse_int64(std::string_view text) {
  if (text == "0") return 0;
  const size_t first_digit = text.starts_with('-') ? 1 : 0;
  if (text.size() <= first_digit || text[first_digit] == '0') return {};
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return {};
  return value;
}

std::optional<double> parse_double(std::string_view text) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && std::isnormal(value)) return value;
  // Hexadecimal, a leading '+' and the edges of the range follow strtod, as they do in Redis.
  return parse_with_libc<double>(text, std::strtod);
}

std::optional<long double> parse_long_double(std::string_view text) {
  if (text.size() >= kLongDoubleChars) return {};
  return parse_with_libc<long double>(text, std::strtold);
}

NumberText::NumberText(int64_t value)
    : size_(std::to_chars(digits_.begin(), digits_.end(), value).ptr - digits_.begin()) {}

NumberText::NumberText(double value) {
  const auto write = [&](auto... what) {
    size_ = std::to_chars(digits_.begin(), digits_.end(), what...).ptr - digits_.begin();
  };
  if (value != 0 && std::abs(value) <= 0x1p62 && value == std::trunc(value)) {
    write(static_cast<int64_t>(value));
    return;
  }
  write(value, std::chars_format::scientific);
  const size_t mark = view().find('e');
  if (mark == std::string_view::npos) return;
  int exponent = 0;
  std::from_chars(&digits_[mark + 2], digits_.begin() + size_, exponent);
  const int count = static_cast<int>(std::ranges::count_if(view().substr(0, mark), is_digit));
  const int last_place = (digits_[mark + 1] == '-' ? -exponent : exponent) - (count - 1);
  if (last_place >= 0 && last_place < 8) {
    size_ = std::remove(digits_.begin(), digits_.begin() + mark, '.') - digits_.begin();
    size_ = std::fill_n(digits_.begin() + size_, last_place, '0') - digits_.begin();
  } else if (last_place < 0 && (last_place > -7 || exponent < 4)) {
    write(value, std::chars_format::fixed);
  } else if (exponent < 10) {
    digits_[mark + 2] = digits_[--size_];  // An exponent has no leading zero.
  }
}

std::string format_long_double(long double value) {
  std::array<char, kLongDoubleChars> buffer;
  std::string text(buffer.data(), std::snprintf(buffer.data(), buffer.size(), "%.17Lf", value));
  if (text.find('.') != std::string::npos) {
    text.erase(text.find_last_not_of('0') + 1);
    if (text.back() == '.') text.pop_back();
  }
  return text == "-0" ? "0" : text;
}

}  // namespace cowbell
