#include "server/store/types/string_value.h"

#include <algorithm>
#include <cstring>

namespace cowbell {
namespace {

class LongString final : public Boxed {
 public:
  LongString(Heap& heap, std::string_view bytes)
      : Boxed(heap),
        data_(static_cast<char*>(account().allocate(bytes.size()))),
        size_(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), data_);
  }
  ~LongString() override { account().free(data_); }

  std::string_view view() const { return {data_, size_}; }

  std::span<char> pad_to(size_t size) {
    if (size > size_) {
      if (size > account().heap().usable_size(data_)) {
        // Spare room in proportion keeps a run of appends linear.
        data_ =
            static_cast<char*>(account().resize(data_, size_, std::max(size, size_ + size_ / 4)));
      }
      std::memset(data_ + size_, 0, size - size_);
      size_ = size;
    }
    return {data_, size_};
  }

  std::string_view encoding_name() const override { return "raw"; }
  size_t free_effort() const override { return 1; }
  Boxed* clone() const override { return create<LongString>(heap(), view()); }
  uint64_t compact(uint64_t /*cursor*/) override {
    heap().relocate(data_);
    return 0;
  }

 private:
  char* data_;
  size_t size_;
};

static_assert(sizeof(LongString) == kBoxedStringBytes);

}  // namespace

Value box_string(Heap& heap, std::string_view bytes) {
  return Value::of(Type::kString, Boxed::create<LongString>(heap, bytes));
}

std::string_view unbox_string(const Boxed& boxed) {
  return static_cast<const LongString&>(boxed).view();
}

std::span<char> edit_string(ValueCell& cell, size_t size) {
  Value value = cell.value();
  if (value.boxed == nullptr && size > kLongestInlineString) {
    cell.assign(box_string(cell.context().heap, value.bytes));
    value = cell.value();
  }
  if (value.boxed != nullptr) return static_cast<LongString*>(value.boxed)->pad_to(size);

  const size_t held = value.bytes.size();
  const size_t padding = std::max(size, held) - held;
  if (value.encoding != Encoding::kEdited)
    cell.assign({Type::kString, Encoding::kEdited, value.bytes});
  char* bytes = cell.splice(held, 0, padding);
  std::memset(bytes + held, 0, padding);
  return {bytes, held + padding};
}

}  // namespace cowbell
