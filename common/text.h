#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell {

// A command's words, its name first.
using Arguments = std::span<const std::string_view>;

constexpr char to_lower(char character) {
  return character >= 'A' && character <= 'Z' ? static_cast<char>(character + 32) : character;
}

constexpr bool equals_ignoring_case(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    if (to_lower(left[i]) != to_lower(right[i])) return false;
  }
  return true;
}

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

// Splits a line as inline commands and redis.conf do: on spaces, with "double quotes" that take
// backslash escapes and 'single quotes' that take only \'. Empty if the quotes are unbalanced.
std::optional<std::vector<std::string>> split_words(std::string_view line);

// The double-quoted, escaped form that split_words reads back.
std::string quote(std::string_view text);

// Redis's patterns: *, ?, [a-z], [^a] and backslash. Takes at most pattern × text steps.
bool glob_matches(std::string_view pattern, std::string_view text, bool ignore_case = false);

// Such as "1.50M", as INFO prints sizes.
std::string human_bytes(uint64_t bytes);

}  // namespace cowbell
