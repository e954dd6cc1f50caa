#include "server/formats/io/output.h"

#include <bit>

#include "server/formats/io/checksum.h"

namespace cowbell {

static_assert(std::endian::native == std::endian::little);

Output::Output(ByteSink& sink, bool checksummed, size_t capacity)
    : sink_(sink), checksummed_(checksummed), capacity_(capacity), storage_(new char[capacity]) {}

void Output::put_across_blocks(std::string_view bytes) {
  while (!bytes.empty() && !failed()) {
    if (size_ == capacity_) drain();
    const size_t copied = bytes.copy(storage_.get() + size_, capacity_ - size_);
    size_ += copied;
    bytes.remove_prefix(copied);
  }
}

uint64_t Output::checksum() const {
  return checksummed_ ? crc64(checksum_, {storage_.get(), size_}) : 0;
}

void Output::drain() {
  checksum_ = checksum();
  if (status_ && size_ != 0) status_ = sink_.write({storage_.get(), size_});
  size_ = 0;
}

Status Output::flush() {
  drain();
  return status_;
}

}  // namespace cowbell
