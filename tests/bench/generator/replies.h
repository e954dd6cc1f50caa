#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace cowbell::load {

// Finds where each RESP2 reply ends, in input that is cut anywhere. It copies no value.
class ReplyScanner {
 public:
  // Calls `on_reply(is_nil)` at the end of each reply. Throws at an error reply: a refused command
  // is cheap, so counting it would flatter the server.
  template <typename OnReply>
  void scan(std::string_view input, OnReply&& on_reply) {
    while (!input.empty()) {
      bool nil = false;
      if (bulk_left_ > 0) {
        size_t taken = std::min(bulk_left_, input.size());
        input.remove_prefix(taken);
        if ((bulk_left_ -= taken) > 0) return;
      } else {
        size_t end = input.find('\n');
        if (end == std::string_view::npos) {
          cut_line_ += input;
          return;
        }
        std::string_view line = input.substr(0, end);
        input.remove_prefix(end + 1);
        nil = read_line(cut_line_.empty() ? line : std::string_view(cut_line_ += line));
        cut_line_.clear();
        if (bulk_left_ > 0) continue;
      }
      if (--elements_left_ == 0) {
        elements_left_ = 1;
        on_reply(nil && !in_array_);
        in_array_ = false;
      }
    }
  }

 private:
  // Returns whether the line is a nil.
  bool read_line(std::string_view line) {
    if (line.starts_with('+') || line.starts_with(':')) return false;
    if (line.size() < 3 || (line[0] != '$' && line[0] != '*')) {
      throw std::runtime_error("the server replied " + std::string(line));
    }
    if (line[1] == '-') return true;
    size_t size = 0;
    for (char digit : line.substr(1, line.size() - 2)) size = size * 10 + size_t(digit - '0');
    if (line[0] == '$') {
      bulk_left_ = size + 2;
    } else {
      elements_left_ += size;
      in_array_ = true;
    }
    return false;
  }

  std::string cut_line_;
  size_t bulk_left_ = 0;
  size_t elements_left_ = 1;
  bool in_array_ = false;
};

}  // namespace cowbell::load
