#include "common/text.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>

namespace cowbell {
namespace {

constexpr std::string_view kEscapeLetters = "nrtba";
constexpr std::string_view kEscapedControls = "\n\r\t\b\a";

bool is_space(char character) { return std::isspace(static_cast<unsigned char>(character)) != 0; }

char take_front(std::string_view& text) {
  const char front = text.front();
  text.remove_prefix(1);
  return front;
}

// `rest` starts after a backslash and is not empty.
char take_escape(std::string_view& rest) {
  unsigned char byte = 0;
  if (rest.size() >= 3 && rest[0] == 'x' &&
      std::from_chars(&rest[1], &rest[1] + 2, byte, 16).ptr == &rest[1] + 2) {
    rest.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = take_front(rest);
  const size_t control = kEscapeLetters.find(letter);
  return control == std::string_view::npos ? letter : kEscapedControls[control];
}

// `rest` starts after the opening mark. A closing mark must end the word.
bool take_quoted(std::string_view& rest, char mark, std::string& word) {
  while (!rest.empty()) {
    const char character = take_front(rest);
    if (character == mark) return rest.empty() || is_space(rest.front());
    const bool escapes = character == '\\' && !rest.empty() && (mark == '"' || rest[0] == mark);
    word += escapes ? take_escape(rest) : character;
  }
  return false;
}

// Matches the pattern's first element, which is not a star, against one character, and drops it.
bool take_glob_element(std::string_view& pattern, char character, bool ignore_case) {
  const auto fold = [&](char letter) { return ignore_case ? to_lower(letter) : letter; };
  char first = take_front(pattern);
  if (first == '?') return true;
  if (first != '[') {
    if (first == '\\' && !pattern.empty()) first = take_front(pattern);
    return fold(first) == fold(character);
  }
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  bool found = false;
  while (!pattern.empty()) {
    const char member = take_front(pattern);
    if (member == ']') break;
    if (member == '\\' && !pattern.empty()) {
      found |= take_front(pattern) == character;
    } else if (pattern.size() >= 2 && pattern[0] == '-') {
      const char low = fold(std::min(member, pattern[1]));
      const char high = fold(std::max(member, pattern[1]));
      found |= low <= fold(character) && fold(character) <= high;
      pattern.remove_prefix(2);
    } else {
      found |= fold(member) == fold(character);
    }
  }
  return found != negated;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) character = to_lower(character);
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& character : upper) character = std::toupper(static_cast<unsigned char>(character));
  return upper;
}

std::optional<std::vector<std::string>> split_words(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    while (!line.empty() && is_space(line.front())) line.remove_prefix(1);
    if (line.empty()) return words;
    std::string& word = words.emplace_back();
    while (!line.empty() && !is_space(line.front())) {
      const char character = take_front(line);
      if (character != '"' && character != '\'') {
        word += character;
      } else if (!take_quoted(line, character, word)) {
        return std::nullopt;
      }
    }
  }
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const size_t control = kEscapedControls.find(character);
    if (character == '\\' || character == '"') {
      quoted += {'\\', character};
    } else if (control != std::string_view::npos) {
      quoted += {'\\', kEscapeLetters[control]};
    } else if (character < ' ' || character > '~') {
      quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(character));
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

bool glob_matches(std::string_view pattern, std::string_view text, bool ignore_case) {
  // Only the latest star ever needs to take more, so one saved position replaces recursion.
  std::optional<std::string_view> pattern_after_star;
  std::string_view text_after_star;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      pattern_after_star = pattern;
      text_after_star = text;
    } else if (!pattern.empty() && take_glob_element(pattern, text.front(), ignore_case)) {
      text.remove_prefix(1);
    } else if (pattern_after_star) {
      pattern = *pattern_after_star;
      text_after_star.remove_prefix(1);
      text = text_after_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

std::string human_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{}B", bytes);
  auto scaled = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  for (; scaled >= 1024; scaled /= 1024) ++unit;
  return fmt::format("{:.2f}{}", scaled, *unit);
}

}  // namespace cowbell
