#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/formats/io/bytes.h"

namespace cowbell {

// What the readers of stored data throw. Their entry points turn it into a Failure.
struct Unreadable {
  std::string reason;
  int code = 0;  // errno, if the source failed rather than its contents.
};

// Buffered reading of untrusted bytes. It allocates only for bytes that have arrived.
class Input {
 public:
  // Called with the offset every so often. A failure ends the reading.
  using Progress = std::function<Status(uint64_t offset)>;

  Input(ByteSource& source, std::optional<uint64_t> size, Progress progress = {});
  // Reads borrowed bytes in place.
  explicit Input(std::string_view bytes);

  uint64_t offset() const { return start_offset_ + (next_ - start_); }
  std::optional<uint64_t> size() const { return size_; }
  std::optional<uint64_t> remaining() const {
    return size_ ? std::optional(*size_ - std::min(*size_, offset())) : std::nullopt;
  }

  // At least `wanted` bytes, or all that are left. Valid until the next peek() or take().
  std::string_view peek(size_t wanted) {
    if (buffered() < wanted) fill(wanted);
    return {next_, end_};
  }
  // Requires that a peek() has shown them.
  void skip(size_t count) { next_ += count; }
  // Throws if there are not that many.
  std::string_view take(size_t count) {
    if (buffered() < count) fill_exactly(count);
    next_ += count;
    return {next_ - count, count};
  }

  // The CRC-64 of all that has been taken so far. Once asked for, it is no longer kept.
  uint64_t finish_checksum();
  void report_progress();

 private:
  size_t buffered() const { return end_ - next_; }
  void fill(size_t wanted);
  void fill_exactly(size_t count);
  void move_to_front(size_t capacity);

  ByteSource* source_ = nullptr;
  std::optional<uint64_t> size_;
  Progress progress_;
  std::unique_ptr<char[]> storage_;
  size_t capacity_ = 0;
  const char* start_ = nullptr;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  uint64_t start_offset_ = 0;
  std::optional<uint64_t> checksum_ = 0;  // Of the bytes before start_.
};

}  // namespace cowbell
