#pragma once

#include <string>
#include <string_view>

namespace cowbell {

inline constexpr int kDeepestKeyPrefix = 8;

// The kind of key that this is, without what tells it from others of its kind: "session:*" for
// "session:9f3a". It keeps the first `depth` parts that read as words, and never the last part.
// The result is short, printable ASCII.
std::string key_prefix(std::string_view key, int depth);

}  // namespace cowbell
