#pragma once

#include <algorithm>
#include <vector>

#include "common/text.h"

namespace cowbell {

// A copy of a command that outlives the buffer it was read from.
class OwnedWords {
 public:
  OwnedWords() = default;
  explicit OwnedWords(Arguments words) {
    size_t size = 0;
    for (const std::string_view word : words) size += word.size();
    bytes_.resize(size);
    char* out = bytes_.data();
    words_.reserve(words.size());
    for (const std::string_view word : words) {
      words_.emplace_back(out, word.size());
      out = std::copy(word.begin(), word.end(), out);
    }
  }
  OwnedWords(OwnedWords&&) = default;
  OwnedWords& operator=(OwnedWords&&) = default;

  Arguments words() const { return words_; }
  size_t bytes() const {
    return sizeof *this + bytes_.size() + words_.size() * sizeof(std::string_view);
  }

 private:
  std::vector<char> bytes_;
  std::vector<std::string_view> words_;
};

}  // namespace cowbell
