#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace cowbell::agent {

// The pieces between any of the `separators`, without the empty ones.
inline std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end =
        separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators);
    if (end != 0) pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) break;
    text.remove_prefix(end + 1);
  }
  return pieces;
}

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace cowbell::agent
