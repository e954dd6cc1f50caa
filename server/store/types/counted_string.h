#pragma once

// A string that follows its size in a heap block. The size takes one byte, or five from 255 up.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "server/store/memory/heap_account.h"

namespace cowbell::counted_string {

inline constexpr uint8_t kWide = 255;

inline size_t size_for(std::string_view text) {
  return text.size() + (text.size() < kWide ? 1 : 5);
}

// Returns the end of what it wrote.
inline char* write(char* out, std::string_view text) {
  *out++ = static_cast<char>(std::min<size_t>(text.size(), kWide));
  if (text.size() >= kWide) {
    const auto size = static_cast<uint32_t>(text.size());
    std::memcpy(out, &size, sizeof size);
    out += sizeof size;
  }
  return std::copy(text.begin(), text.end(), out);
}

inline std::string_view read(const void* from) {
  const char* bytes = static_cast<const char*>(from);
  uint32_t size = static_cast<uint8_t>(*bytes++);
  if (size != kWide) return {bytes, size};
  std::memcpy(&size, bytes, sizeof size);
  return {bytes + sizeof size, size};
}

// In a block of its own.
inline char* create(HeapAccount& account, std::string_view text) {
  char* block = static_cast<char*>(account.allocate(size_for(text)));
  write(block, text);
  return block;
}

}  // namespace cowbell::counted_string
