#pragma once

// Everything that the tuner has an opinion on. Nothing outside this list is ever written.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace cowbell::agent {

enum class KnobScope : uint8_t { kProcess, kHost, kServer, kAdviceOnly };
inline constexpr std::array<std::string_view, 4> kKnobScopeNames{"process", "host", "server",
                                                                 "advice_only"};
inline std::string_view name_of(KnobScope scope) { return kKnobScopeNames[size_t(scope)]; }

struct Knob {
  // Whether `value` may be written. A journal or an agent's answer is checked with this.
  bool accepts(std::string_view value) const;
  bool is_ever_advised(std::string_view value) const;
  // The kernel keeps such a limit in either of two files. Its value is "N" for bytes or "N%".
  bool is_dirty_limit() const { return path.ends_with('_'); }

  std::string_view name;  // For a server's knob, also its directive.
  KnobScope scope;
  std::string_view choices;  // Separated by spaces. Empty for a number.
  std::string_view usual;    // A server's default, assumed when it hides its configuration.
  std::string_view goal;     // The signal that a change should lower, if a window can show it.
  std::string_view path;     // Of a host's knob.
  std::string_view advised;  // The values that the rules propose for a host's knob.
};

inline constexpr std::string_view kCollapseKnob = "collapse";

std::span<const Knob> all_knobs();
const Knob* find_knob(std::string_view name);
// Each item may hold several names, separated by commas. Refuses those that are advice only.
Result<std::vector<const Knob*>> parse_knobs(const std::vector<std::string>& lists);

}  // namespace cowbell::agent
