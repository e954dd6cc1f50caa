#include "server/store/types/intset.h"

#include <cstring>
#include <string>

namespace cowbell {
namespace {

struct IntsetHeader {
  uint32_t width;
  uint32_t size;
};

template <typename Field>
Field load_from_intset(const char* from) {
  Field field;
  std::memcpy(&field, from, sizeof field);
  return field;
}

void write_intset_header(char* bytes, size_t width, size_t size) {
  const IntsetHeader header{static_cast<uint32_t>(width), static_cast<uint32_t>(size)};
  std::memcpy(bytes, &header, sizeof header);
}

size_t intset_width_for(int64_t value) {
  if (value == static_cast<int16_t>(value)) return 2;
  return value == static_cast<int32_t>(value) ? 4 : 8;
}

}  // namespace

bool Intset::is_valid(std::string_view bytes) {
  if (bytes.size() < sizeof(IntsetHeader)) return false;
  const Intset intset(bytes);
  if (intset.width_ != 2 && intset.width_ != 4 && intset.width_ != 8) return false;
  if (bytes.size() != sizeof(IntsetHeader) + intset.width_ * intset.size_) return false;
  for (size_t index = 1; index < intset.size_; ++index) {
    if (intset[index - 1] >= intset[index]) return false;
  }
  return true;
}

Intset::Intset(std::string_view bytes) {
  if (bytes.empty()) return;
  const auto header = load_from_intset<IntsetHeader>(bytes.data());
  members_ = bytes.data() + sizeof header;
  width_ = header.width;
  size_ = header.size;
}

int64_t Intset::operator[](size_t index) const {
  const char* member = members_ + index * width_;
  if (width_ == 2) return load_from_intset<int16_t>(member);
  return width_ == 4 ? load_from_intset<int32_t>(member) : load_from_intset<int64_t>(member);
}

size_t Intset::lower_bound(int64_t value) const {
  size_t low = 0;
  for (size_t high = size_; low < high;) {
    const size_t middle = (low + high) / 2;
    if ((*this)[middle] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void insert_into_intset(ValueCell& cell, size_t index, int64_t value) {
  const Intset intset(cell.value().bytes);
  const size_t size = intset.size();
  size_t width = intset.width();
  if (intset_width_for(value) > width) {
    width = intset_width_for(value);
    std::string widened(sizeof(IntsetHeader), '\0');
    for (size_t next = 0; next < size; ++next) {
      const int64_t member = intset[next];
      widened.append(reinterpret_cast<const char*>(&member), width);
    }
    cell.assign({Type::kSet, Encoding::kIntset, widened});
  }
  const size_t offset = sizeof(IntsetHeader) + index * width;
  char* bytes = cell.splice(offset, 0, width);
  write_intset_header(bytes, width, size + 1);
  std::memcpy(bytes + offset, &value, width);
}

void erase_from_intset(ValueCell& cell, size_t index) {
  const Intset intset(cell.value().bytes);
  const size_t width = intset.width();
  write_intset_header(cell.splice(sizeof(IntsetHeader) + index * width, width, 0), width,
                      intset.size() - 1);
}

}  // namespace cowbell
