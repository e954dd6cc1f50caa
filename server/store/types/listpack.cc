#include "server/store/types/listpack.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace cowbell {
namespace {

constexpr size_t kUncountedEntries = 65535;
constexpr uint8_t kLongStringTag = 0xF0;
// The widths of the integers whose tags follow kLongStringTag.
constexpr std::array<size_t, 4> kIntegerWidths{2, 3, 4, 8};

uint64_t load_unsigned(const char* from, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, from, width);
  return value;
}

int64_t extend_sign(uint64_t value, size_t bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

bool fits_bits(int64_t value, size_t bits) { return extend_sign(value, bits) == value; }

// The thresholds are Redis's, one short of what the bytes could hold.
size_t trailer_size(size_t body) {
  if (body <= 127) return 1;
  if (body < 16383) return 2;
  if (body < 2097151) return 3;
  return body < 268435455 ? 4 : 5;
}

char* write_trailer(char* out, size_t body) {
  const size_t size = trailer_size(body);
  for (size_t index = 0; index < size; ++index) {
    out[index] = static_cast<char>((body >> 7 * (size - 1 - index) & 127) | (index == 0 ? 0 : 128));
  }
  return out + size;
}

size_t integer_width_index(int64_t value) {
  size_t index = 0;
  while (!fits_bits(value, 8 * kIntegerWidths[index])) ++index;
  return index;
}

// The tag and what follows it, without a string's bytes. 0 for a tag that means nothing.
size_t head_size(uint8_t tag) {
  if (tag < 0xC0) return 1;
  if (tag < kLongStringTag) return 2;
  if (tag == kLongStringTag) return 5;
  return tag <= 0xF4 ? 1 + kIntegerWidths[tag - 0xF1] : 0;
}

size_t string_size(const char* entry) {
  const auto tag = static_cast<uint8_t>(*entry);
  if ((tag & 0xC0) == 0x80) return tag & 0x3F;
  if ((tag & 0xF0) == 0xE0) return (tag & 0x0F) << 8 | static_cast<uint8_t>(entry[1]);
  return tag == kLongStringTag ? load_unsigned(entry + 1, 4) : 0;
}

}  // namespace

void write_listpack_frame(char* bytes, size_t total, size_t count) {
  const uint64_t header = total | std::min(count, kUncountedEntries) << 32;
  std::memcpy(bytes, &header, Listpack::kHeaderBytes);
  bytes[total - 1] = '\xFF';
}

size_t packed_entry::size_for(const Element& element) {
  if (element.is_integer()) {
    const int64_t value = element.integer();
    if (value >= 0 && value < 128) return 2;
    return fits_bits(value, 13) ? 3 : 2 + kIntegerWidths[integer_width_index(value)];
  }
  const size_t size = element.string().size();
  const size_t body = size + (size < 64 ? 1 : size < 4096 ? 2 : 5);
  return body + trailer_size(body);
}

char* packed_entry::write(char* entry, const Element& element) {
  char* out = entry;
  const auto put = [&](uint64_t byte) { *out++ = static_cast<char>(byte); };
  const auto put_little_endian = [&](uint64_t value, size_t width) {
    for (; width > 0; --width, value >>= 8) put(value);
  };
  if (element.is_integer()) {
    const int64_t value = element.integer();
    if (value >= 0 && value < 128) {
      put(value);
    } else if (fits_bits(value, 13)) {
      put(0xC0 | (value >> 8 & 0x1F));
      put(value);
    } else {
      const size_t index = integer_width_index(value);
      put(0xF1 + index);
      put_little_endian(value, kIntegerWidths[index]);
    }
  } else {
    const std::string_view string = element.string();
    if (string.size() < 64) {
      put(0x80 | string.size());
    } else if (string.size() < 4096) {
      put(0xE0 | string.size() >> 8);
      put(string.size());
    } else {
      put(kLongStringTag);
      put_little_endian(string.size(), 4);
    }
    out = std::copy(string.begin(), string.end(), out);
  }
  return write_trailer(out, out - entry);
}

Element packed_entry::read_uncommon(const char*& entry) {
  const char* start = entry;
  const auto tag = static_cast<uint8_t>(*start);
  const auto integer = [&](size_t width) {
    entry += width + 2;
    return Element(extend_sign(load_unsigned(start + 1, width), 8 * width));
  };
  if (tag < 0xE0) {
    entry += 3;
    return Element(extend_sign((tag & 0x1F) << 8 | static_cast<uint8_t>(start[1]), 13));
  }
  switch (tag) {
    case 0xF1: return integer(2);
    case 0xF2: return integer(3);
    case 0xF3: return integer(4);
    case 0xF4: return integer(8);
    default: break;
  }
  const std::string_view string(start + head_size(tag), string_size(start));
  entry = string.end() + trailer_size(string.end() - start);
  return Element(string);
}

const char* packed_entry::before(const char* entry) {
  size_t body = 0;
  for (size_t shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(*--entry);
    body |= size_t{byte & 127U} << shift;
    if (byte < 128) return entry - body;
  }
}

bool Listpack::is_valid(std::string_view bytes) {
  if (bytes.size() < kEmptyBytes || load_unsigned(bytes.data(), 4) != bytes.size() ||
      bytes.back() != '\xFF') {
    return false;
  }
  size_t count = 0;
  for (std::string_view rest = Listpack(bytes).entries(); !rest.empty(); ++count) {
    const size_t head = head_size(rest.front());
    if (head == 0 || head > rest.size()) return false;
    const size_t body = head + string_size(rest.data());
    std::array<char, 5> buffer;
    const std::string_view trailer(buffer.data(), write_trailer(buffer.data(), body));
    if (body > rest.size() || !rest.substr(body).starts_with(trailer)) return false;
    rest.remove_prefix(body + trailer.size());
  }
  const size_t claimed = load_unsigned(bytes.data() + 4, 2);
  return claimed == count || claimed == kUncountedEntries;
}

size_t Listpack::size() const {
  size_t count = load_unsigned(bytes_.data() + 4, 2);
  if (count == kUncountedEntries) {
    count = 0;
    for_each([&](const Element&) { ++count; });
  }
  return count;
}

const char* Listpack::seek(size_t index) const {
  size_t position = size();
  if (index <= position / 2) return packed_entry::skip(first(), index);
  const char* entry = end();
  for (; position > index; --position) entry = packed_entry::before(entry);
  return entry;
}

const char* Listpack::find(const Needle& needle, size_t stride) const {
  for (const char* entry = first(); entry != end();) {
    const char* candidate = entry;
    if (needle.matches(packed_entry::read(entry))) return candidate;
    entry = packed_entry::skip(entry, stride - 1);
  }
  return nullptr;
}

void ListpackBuilder::append(const Element& element) {
  const size_t offset = bytes_.size() - 1;
  bytes_.resize(bytes_.size() + packed_entry::size_for(element));
  packed_entry::write(bytes_.data() + offset, element);
  ++size_;
}

void ListpackBuilder::append_entries(std::string_view entries, size_t count) {
  bytes_.insert(bytes_.size() - 1, entries);
  size_ += count;
}

std::string_view ListpackBuilder::finish() {
  write_listpack_frame(bytes_.data(), bytes_.size(), size_);
  return bytes_;
}

void ListpackBuilder::clear() {
  bytes_.resize(Listpack::kEmptyBytes);
  size_ = 0;
}

void splice_listpack(ValueCell& cell, const Listpack& listpack, const char* entry, size_t removed,
                     std::initializer_list<Element> added) {
  const size_t offset = entry - listpack.bytes().data();
  const size_t removed_bytes = packed_entry::skip(entry, removed) - entry;
  size_t added_bytes = 0;
  for (const Element& element : added) added_bytes += packed_entry::size_for(element);
  const size_t total = listpack.bytes().size() - removed_bytes + added_bytes;
  const size_t count = listpack.size() - removed + added.size();

  if (listpack.entries().empty() && cell.value().encoding != Encoding::kTimedListpack) {
    cell.assign({cell.value().type, Encoding::kListpack, Listpack({}).bytes()});
  }
  char* bytes = cell.splice(offset, removed_bytes, added_bytes);
  write_listpack_frame(bytes, total, count);
  char* out = bytes + offset;
  for (const Element& element : added) out = packed_entry::write(out, element);
}

bool has_distinct_names(const Listpack& listpack, size_t stride) {
  std::vector<size_t> hashes;
  hashes.reserve(listpack.size() / stride);
  for (const char* entry = listpack.first(); entry != listpack.end();
       entry = packed_entry::skip(entry, stride)) {
    hashes.push_back(std::hash<std::string_view>()(packed_entry::peek(entry).text()));
  }
  std::sort(hashes.begin(), hashes.end());
  return std::adjacent_find(hashes.begin(), hashes.end()) == hashes.end();
}

}  // namespace cowbell
