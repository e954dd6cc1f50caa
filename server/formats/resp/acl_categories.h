#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/text.h"

namespace cowbell {

// A name's place is its bit in Category.
inline constexpr std::array<std::string_view, 21> kCategoryNames{
    "keyspace", "read",   "write",       "set",       "sortedset",  "list",        "hash",
    "string",   "bitmap", "hyperloglog", "geo",       "stream",     "pubsub",      "admin",
    "fast",     "slow",   "blocking",    "dangerous", "connection", "transaction", "scripting"};

// 0 if there is none.
constexpr uint32_t category_named(std::string_view name) {
  for (size_t bit = 0; bit < kCategoryNames.size(); ++bit) {
    if (equals_ignoring_case(kCategoryNames[bit], name)) return 1U << bit;
  }
  return 0;
}

}  // namespace cowbell
