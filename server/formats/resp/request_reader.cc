#include "server/formats/resp/request_reader.h"

#include <optional>

#include "common/numbers.h"
#include "common/text.h"

namespace cowbell {

class RequestReader::Cursor {
 public:
  Cursor(std::string_view input, size_t offset) : input_(input), offset_(offset) {}

  size_t offset() const { return offset_; }
  size_t remaining() const { return input_.size() - offset_; }
  char front() const { return input_[offset_]; }

  // Reads a line such as "$12". False, without moving, if its end has not arrived.
  bool take_header(std::optional<int64_t>& number) {
    if (take_short_header(number)) return true;
    const size_t end = input_.find('\r', offset_);
    if (end == std::string_view::npos || end + 2 > input_.size()) return false;
    number =
        end > offset_ ? parse_int64(input_.substr(offset_ + 1, end - offset_ - 1)) : std::nullopt;
    offset_ = end + 2;
    return true;
  }

  // Requires `size` bytes and a line end.
  std::string_view take_bulk(size_t size) {
    const std::string_view bytes(input_.data() + offset_, size);
    offset_ += size + 2;
    return bytes;
  }

 private:
  // Nearly every length has one or two digits.
  bool take_short_header(std::optional<int64_t>& number) {
    if (remaining() < 5) return false;
    const char* line = input_.data() + offset_;
    const unsigned first = line[1] - '0';
    const unsigned second = line[2] - '0';
    if (first - 1 > 8) return false;
    const bool one_digit = line[2] == '\r';
    if (!one_digit && (second > 9 || line[3] != '\r')) return false;
    number = one_digit ? first : first * 10 + second;
    offset_ += one_digit ? 4 : 5;
    return true;
  }

  std::string_view input_;
  size_t offset_;
};

RequestReader::Step RequestReader::read(std::string_view input, const RequestLimits& limits,
                                        std::vector<std::string_view>& words) {
  if (input.empty()) return {Outcome::kIncomplete};
  if (input.front() != '*') return read_inline(input, words);

  if (checked_bytes_ != 0) {
    Cursor unchecked(input, checked_bytes_);
    const Step step = read_bulks(unchecked, unchecked_bulks_, limits, nullptr);
    if (step.outcome != Outcome::kRequest) return step;
  }

  Cursor cursor(input, 0);
  std::optional<int64_t> count;
  if (!cursor.take_header(count)) {
    if (input.size() > RequestLimits::kMaxLine) return refuse("too big mbulk count string");
    return {Outcome::kIncomplete};
  }
  if (!count || *count > RequestLimits::kMaxArguments) return refuse("invalid multibulk length");
  if (!limits.authenticated && *count > RequestLimits::kMaxArgumentsUnauthenticated) {
    return refuse("unauthenticated multibulk length");
  }
  const size_t words_before = words.size();
  const Step step = read_bulks(cursor, *count, limits, &words);
  if (step.outcome != Outcome::kRequest) words.resize(words_before);
  return step;
}

RequestReader::Step RequestReader::read_bulks(Cursor& cursor, int64_t count,
                                              const RequestLimits& limits,
                                              std::vector<std::string_view>* words) {
  for (; count > 0; --count) {
    checked_bytes_ = cursor.offset();
    unchecked_bulks_ = count;
    if (cursor.remaining() == 0) return {Outcome::kIncomplete};
    const char kind = cursor.front();
    std::optional<int64_t> size;
    if (!cursor.take_header(size)) {
      if (cursor.remaining() > RequestLimits::kMaxLine) return refuse("too big bulk count string");
      return {Outcome::kIncomplete};
    }
    if (kind != '$') return refuse(std::string("expected '$', got '") + kind + "'");
    if (!size || *size < 0 || *size > limits.max_bulk) return refuse("invalid bulk length");
    if (!limits.authenticated && *size > RequestLimits::kMaxBulkUnauthenticated) {
      return refuse("unauthenticated bulk length");
    }
    if (cursor.remaining() < static_cast<size_t>(*size) + 2) return {Outcome::kIncomplete};
    const std::string_view word = cursor.take_bulk(*size);
    if (words != nullptr) words->push_back(word);
  }
  forget();
  return {Outcome::kRequest, cursor.offset()};
}

RequestReader::Step RequestReader::read_inline(std::string_view input,
                                               std::vector<std::string_view>& words) {
  const size_t end = input.substr(0, RequestLimits::kMaxLine + 1).find('\n', checked_bytes_);
  if (end == std::string_view::npos) {
    if (input.size() > RequestLimits::kMaxLine) return refuse("too big inline request");
    checked_bytes_ = input.size();
    return {Outcome::kIncomplete};
  }
  forget();
  std::optional<std::vector<std::string>> split = split_words(input.substr(0, end));
  if (!split) return refuse("unbalanced quotes in request");
  inline_words_ = std::move(*split);
  words.insert(words.end(), inline_words_.begin(), inline_words_.end());
  return {Outcome::kInline, end + 1};
}

RequestReader::Step RequestReader::refuse(std::string reason) {
  forget();
  error_ = std::move(reason);
  return {Outcome::kError};
}

}  // namespace cowbell
