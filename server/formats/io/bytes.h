#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell {

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Waits for at least one byte. 0 means the end.
  virtual Result<size_t> read(std::span<char> into) = 0;
};

class ByteSink {
 public:
  virtual ~ByteSink() = default;
  // On failure, any prefix of the bytes may have been written.
  virtual Status write(std::string_view bytes) = 0;
};

// Borrows its bytes.
class StringSource final : public ByteSource {
 public:
  explicit StringSource(std::string_view bytes) : rest_(bytes) {}

  Result<size_t> read(std::span<char> into) override {
    const size_t size = rest_.copy(into.data(), into.size());
    rest_.remove_prefix(size);
    return size;
  }

 private:
  std::string_view rest_;
};

class StringSink final : public ByteSink {
 public:
  Status write(std::string_view bytes) override {
    text.append(bytes);
    return {};
  }

  std::string text;
};

}  // namespace cowbell
