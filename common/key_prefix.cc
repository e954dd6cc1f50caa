#include "common/key_prefix.h"

#include <algorithm>

#include "common/text.h"

namespace cowbell {
namespace {

constexpr std::string_view kPartSeparators = ":/|";
constexpr size_t kLongestPart = 32;
constexpr size_t kLongestPrefix = 96;

bool is_decimal_digit(char character) { return character >= '0' && character <= '9'; }
bool is_ascii_letter(char character) {
  return to_lower(character) >= 'a' && to_lower(character) <= 'z';
}
bool is_hex_or_dash(char character) {
  return is_decimal_digit(character) || character == '-' ||
         (to_lower(character) >= 'a' && to_lower(character) <= 'f');
}

// Letters, perhaps joined by _ or -, with at most one digit: "user", "rate_limit", "v2", "oauth2".
// Tokens give themselves away by their digits, or by changing case too often.
bool reads_as_word(std::string_view part) {
  if (part.size() > kLongestPart) return false;
  size_t letters = 0;
  size_t digits = 0;
  size_t humps = 0;
  for (size_t at = 0; at < part.size(); ++at) {
    const char character = part[at];
    if (is_ascii_letter(character)) {
      ++letters;
      if (at > 0 && character <= 'Z' && part[at - 1] >= 'a') ++humps;
    } else if (is_decimal_digit(character)) {
      ++digits;
    } else if (std::string_view("_-{}").find(character) == std::string_view::npos) {
      return false;
    }
  }
  return letters > 0 && digits <= 1 && humps <= 3;
}

// A key of one part has a prefix only if it is a word and then an id, as "order_1234" is.
std::string prefix_before_id(std::string_view key) {
  for (size_t at = 0; at < std::min(key.size(), kLongestPart); ++at) {
    if (key[at] != '_' && key[at] != '-') continue;
    const std::string_view id = key.substr(at + 1, kLongestPrefix);
    if (std::ranges::all_of(id, is_hex_or_dash) && std::ranges::any_of(id, is_decimal_digit) &&
        reads_as_word(key.substr(0, at))) {
      return std::string(key.substr(0, at + 1)) + "*";
    }
  }
  return "*";
}

}  // namespace

std::string key_prefix(std::string_view key, int depth) {
  key = key.substr(0, kLongestPrefix);
  if (key.find_first_of(kPartSeparators) == std::string_view::npos) return prefix_before_id(key);
  std::string prefix;
  size_t kept = 0;
  for (size_t end = 0; depth > 0 && (end = key.find_first_of(kPartSeparators)) != key.npos;) {
    const std::string_view part = key.substr(0, end);
    const bool is_word = reads_as_word(part);
    prefix.append(is_word || part.empty() ? part : "*").push_back(key[end]);
    if (is_word) {
      kept = prefix.size();
      --depth;
    }
    key.remove_prefix(end + 1);
  }
  return prefix.substr(0, kept) + "*";
}

}  // namespace cowbell
