#pragma once

// A directive is a name, and a way to read and show the setting behind it.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/result.h"
#include "common/text.h"

namespace cowbell {

struct Settings;

// Bound to one variable. A parse that fails leaves it as it was, and parse takes what show gives.
struct Syntax {
  std::function<Status(Arguments)> parse;
  std::function<std::string()> show;
  bool takes_many = false;  // Otherwise parse is given exactly one word.
  // The rest of each line in a file, where that is not just show() on one line.
  std::function<std::vector<std::string>()> lines;
};

enum DirectiveFlag : uint8_t {
  kStartOnly = 1 << 0,
  kSecret = 1 << 1,    // Kept out of MONITOR and the slow log.
  kGuarded = 1 << 2,   // CONFIG SET needs enable-protected-configs.
  kUnlisted = 1 << 3,  // CONFIG GET shows it only when asked by name.
  kInert = 1 << 4,     // Accepted and remembered, but without effect.
  kFixed = 1 << 5,     // Inert, and any value but the default is refused.
};

struct Directive {
  std::string_view name;
  Syntax syntax;
  uint8_t flags = 0;
  std::string_view alias;

  bool has(uint8_t any_of) const { return (flags & any_of) != 0; }
};

std::vector<Directive> effective_directives(Settings& settings);
std::vector<Directive> inert_directives();

}  // namespace cowbell
