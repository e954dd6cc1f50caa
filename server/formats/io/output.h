#pragma once

#include <cstdint>
#include <cstring>
#include <memory>

#include "server/formats/io/bytes.h"

namespace cowbell {

// Buffered writing. After a failure it drops all that follows, and flush() reports it.
class Output {
 public:
  static constexpr size_t kBlockBytes = size_t{256} << 10;

  explicit Output(ByteSink& sink, bool checksummed, size_t capacity = kBlockBytes);

  void put(std::string_view bytes) {
    if (bytes.size() > capacity_ - size_) return put_across_blocks(bytes);
    std::copy(bytes.begin(), bytes.end(), storage_.get() + size_);
    size_ += bytes.size();
  }
  void put_byte(uint8_t byte) {
    if (size_ == capacity_) drain();
    storage_[size_++] = static_cast<char>(byte);
  }
  // Little-endian, as the processor has it.
  template <typename Number>
  void put_raw(Number number) {
    put({reinterpret_cast<const char*>(&number), sizeof number});
  }

  bool failed() const { return !status_; }
  // The CRC-64 of all that has been put, or 0 if none is kept.
  uint64_t checksum() const;
  Status flush();

 private:
  void put_across_blocks(std::string_view bytes);
  void drain();

  ByteSink& sink_;
  bool checksummed_;
  size_t capacity_;
  std::unique_ptr<char[]> storage_;
  size_t size_ = 0;
  uint64_t checksum_ = 0;
  Status status_;
};

}  // namespace cowbell
