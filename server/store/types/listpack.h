#pragma once

// Redis's listpack, byte for byte, so that small values go to and from RDB files as they are:
//
//   total bytes (4) | elements (2; 65535 means "count them") | entry... | 0xFF
//
// An entry is a tag with a length or an integer, any string bytes, and then its own size written
// backwards, which lets a reader walk either way.

#include <initializer_list>
#include <string>

#include "server/store/types/element.h"
#include "server/store/types/value.h"

namespace cowbell {

// One entry, in trusted bytes.
namespace packed_entry {

size_t size_for(const Element& element);
// Returns the end of what it wrote.
char* write(char* entry, const Element& element);
Element read_uncommon(const char*& entry);
// Moves `entry` on to the next.
inline Element read(const char*& entry) {
  const auto tag = static_cast<uint8_t>(*entry);
  if (tag >= 0xC0) return read_uncommon(entry);
  if (tag < 0x80) {
    entry += 2;
    return Element(int64_t{tag});
  }
  const std::string_view string(entry + 1, tag & 0x3F);
  entry += string.size() + 2;
  return Element(string);
}
inline Element peek(const char* entry) { return read(entry); }
inline const char* skip(const char* entry, size_t count = 1) {
  for (; count > 0; --count) read(entry);
  return entry;
}
const char* before(const char* entry);

}  // namespace packed_entry

// A view of a valid listpack. No bytes at all read as an empty one.
class Listpack {
 public:
  static constexpr size_t kHeaderBytes = 6;
  static constexpr size_t kEmptyBytes = kHeaderBytes + 1;
  // Far enough below what the header can say that no addition overflows it.
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  // Whether untrusted bytes are safe to view. It checks every entry.
  static bool is_valid(std::string_view bytes);

  explicit Listpack(std::string_view bytes) : bytes_(bytes.empty() ? kEmpty : bytes) {}

  std::string_view bytes() const { return bytes_; }
  size_t size() const;
  const char* first() const { return bytes_.data() + kHeaderBytes; }
  const char* end() const { return bytes_.data() + bytes_.size() - 1; }
  std::string_view entries() const { return {first(), end()}; }
  // Walks from the nearer end. An index of size() gives end().
  const char* seek(size_t index) const;
  // Compares every `stride`th entry from the first. Null if none matches.
  const char* find(const Needle& needle, size_t stride) const;

  template <typename Visitor>
  void for_each(Visitor visit) const {
    for (const char* entry = first(); entry != end();) visit(packed_entry::read(entry));
  }

 private:
  static constexpr std::string_view kEmpty{"\7\0\0\0\0\0\xFF", kEmptyBytes};

  std::string_view bytes_;
};

class ListpackBuilder {
 public:
  void append(const Element& element);
  void append(std::string_view text) { append(Element::packed(text)); }
  void append(int64_t integer) { append(Element(integer)); }
  void append_entries(std::string_view entries, size_t count);
  size_t size() const { return size_; }
  // Valid until the next change.
  std::string_view finish();
  void clear();

 private:
  std::string bytes_ = std::string(Listpack::kEmptyBytes, '\0');
  size_t size_ = 0;
};

// Writes the header and the end mark around entries.
void write_listpack_frame(char* bytes, size_t total, size_t count);

// Replaces `removed` entries from `entry` on, in the listpack that a cell holds or is about to.
// The added elements must not lie in the cell.
void splice_listpack(ValueCell& cell, const Listpack& listpack, const char* entry, size_t removed,
                     std::initializer_list<Element> added = {});

// Whether every `stride`th element from the first is surely distinct. It compares their hashes.
bool has_distinct_names(const Listpack& listpack, size_t stride);

}  // namespace cowbell
