#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/numbers.h"

namespace cowbell {

// A string, or the integer that stands for its canonical text. It borrows a string's bytes.
class Element {
 public:
  // The element as text, without an allocation. A view of it lasts as long as it does.
  class Text {
   public:
    explicit Text(const Element& element) {
      if (element.is_integer()) {
        digits_.emplace(element.integer());
      } else {
        string_ = element.string();
      }
    }
    std::string_view view() const { return digits_ ? digits_->view() : string_; }
    operator std::string_view() const { return view(); }

   private:
    std::string_view string_;
    std::optional<NumberText> digits_;
  };

  explicit Element(int64_t integer) : data_(nullptr), number_(integer) {}
  explicit Element(std::string_view string)
      : data_(string.empty() ? "" : string.data()), number_(static_cast<int64_t>(string.size())) {}
  // The shortest form, which is the one that a listpack stores.
  static Element packed(std::string_view text) {
    if (!text.empty() && text.front() <= '9' && text.front() >= '-') {
      if (const std::optional<int64_t> integer = parse_int64(text)) return Element(*integer);
    }
    return Element(text);
  }

  bool is_integer() const { return data_ == nullptr; }
  int64_t integer() const { return number_; }
  std::string_view string() const { return {data_, static_cast<size_t>(number_)}; }
  Text text() const { return Text(*this); }
  std::optional<int64_t> to_integer() const {
    return is_integer() ? integer() : parse_int64(string());
  }

 private:
  const char* data_;
  int64_t number_;
};

// Text to look for among elements, which may hold it in either form.
class Needle {
 public:
  explicit Needle(std::string_view text) : text_(text), packed_(Element::packed(text)) {}

  const Element& packed() const { return packed_; }
  bool matches(const Element& element) const {
    if (element.is_integer()) return packed_.is_integer() && packed_.integer() == element.integer();
    const std::string_view string = element.string();
    // Names in one collection tend to share a prefix, so the last byte tells most apart.
    return string.size() == text_.size() &&
           (string.empty() || (string.back() == text_.back() && string == text_));
  }

 private:
  std::string_view text_;
  Element packed_;
};

enum class Direction : bool { kForward, kBackward };

}  // namespace cowbell
