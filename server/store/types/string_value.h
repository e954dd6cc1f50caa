#pragma once

#include <span>

#include "server/store/types/value.h"

namespace cowbell {

// Longer strings are boxed, so that a new name or expiry time does not copy them.
inline constexpr size_t kLongestInlineString = size_t{16} << 10;

// The size of the object that a boxed string's bytes hang from.
inline constexpr size_t kBoxedStringBytes = sizeof(Boxed) + 2 * sizeof(void*);

Value box_string(Heap& heap, std::string_view bytes);
std::string_view unbox_string(const Boxed& boxed);

// The result may be boxed, and so must be stored.
inline Value make_string(Heap& heap, std::string_view bytes) {
  if (bytes.size() > kLongestInlineString) return box_string(heap, bytes);
  return {Type::kString, Encoding::kPlain, bytes};
}

// As if it had been changed in part.
inline Value make_edited_string(Heap& heap, std::string_view bytes) {
  if (bytes.size() > kLongestInlineString) return box_string(heap, bytes);
  return {Type::kString, Encoding::kEdited, bytes};
}

inline std::string_view string_of(const Value& value) {
  return value.boxed == nullptr ? value.bytes : unbox_string(*value.boxed);
}

// Returns the whole string for writing, padded with zeros to at least `size`.
std::span<char> edit_string(ValueCell& cell, size_t size);

}  // namespace cowbell
