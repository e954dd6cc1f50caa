#include "server/formats/io/input.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "server/formats/io/checksum.h"

namespace cowbell {
namespace {

// Small enough to still be in the processor's cache when it is parsed.
constexpr size_t kInputBlockBytes = size_t{256} << 10;

}  // namespace

Input::Input(ByteSource& source, std::optional<uint64_t> size, Progress progress)
    : source_(&source), size_(size), progress_(std::move(progress)) {}

Input::Input(std::string_view bytes)
    : size_(bytes.size()), start_(bytes.data()), next_(start_), end_(start_ + bytes.size()) {}

void Input::move_to_front(size_t capacity) {
  if (checksum_) checksum_ = crc64(*checksum_, {start_, next_});
  start_offset_ = offset();
  const size_t kept = buffered();
  std::unique_ptr<char[]> previous;
  if (capacity != capacity_) {
    previous = std::exchange(storage_, std::unique_ptr<char[]>(new char[capacity]));
    capacity_ = capacity;
  }
  if (kept != 0 && next_ != storage_.get()) std::memmove(storage_.get(), next_, kept);
  start_ = next_ = storage_.get();
  end_ = start_ + kept;
}

void Input::fill(size_t wanted) {
  while (source_ != nullptr && buffered() < wanted) {
    const size_t justified = std::min(wanted, 2 * buffered());
    move_to_front(buffered() == capacity_ ? justified + kInputBlockBytes : capacity_);
    const size_t room = std::min(capacity_ - buffered(), kInputBlockBytes);
    const Result<size_t> size = source_->read({storage_.get() + buffered(), room});
    if (!size) throw Unreadable{size.error().message, size.error().code};
    if (*size == 0) source_ = nullptr;
    end_ += *size;
    report_progress();
  }
}

void Input::fill_exactly(size_t count) {
  if (count <= remaining().value_or(count)) fill(count);
  if (buffered() < count) throw Unreadable{"the data ends too early"};
}

uint64_t Input::finish_checksum() {
  return crc64(std::exchange(checksum_, std::nullopt).value_or(0), {start_, next_});
}

void Input::report_progress() {
  if (!progress_) return;
  if (const Status go_on = progress_(offset()); !go_on) {
    throw Unreadable{go_on.error().message, ECANCELED};
  }
}

}  // namespace cowbell
