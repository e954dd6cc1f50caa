#pragma once

// What a script declares about itself, and the "#!" line where it does so.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace cowbell {

enum ScriptFlag : unsigned {
  kNoWrites = 1 << 0,
  kAllowOom = 1 << 1,
  kAllowStale = 1 << 2,
  // An EVAL script without a "#!" line. It is judged command by command, not before it starts.
  kUndeclared = 1 << 5,
};

// In the order of their bits.
inline constexpr std::array<std::string_view, 5> kScriptFlagNames{
    "no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"};

std::optional<unsigned> script_flag_named(std::string_view name);

struct Shebang {
  std::vector<std::string> words;  // At least one, which starts with "#!".
  std::string_view body;           // Starts with the line break, so that lines keep their numbers.
};

// `source` starts with "#!". Empty if the line has no end or its quotes are unbalanced.
std::optional<Shebang> split_shebang(std::string_view source);

}  // namespace cowbell
