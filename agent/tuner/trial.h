#pragma once

// Compares three windows before a change with three after it. A signal shows harm only if its
// median afterwards is well above its worst value before, so one noisy window decides nothing.

#include <map>
#include <string>

#include "agent/tuner/knobs.h"
#include "agent/tuner/windows.h"

namespace cowbell::agent {

inline constexpr size_t kTrialWindows = 3;

class Trial {
 public:
  using Servers = std::map<std::string, Windows>;  // By target.
  struct Verdict {
    enum Kind : uint8_t { kPending, kHarmless, kHarmful } kind = kPending;
    std::string account;
  };

  // Watches those of `servers` that were up throughout their latest windows.
  Trial(const Knob& knob, const Servers& servers, int64_t now_ms);

  // Without this there is nothing to compare with, and the change must wait.
  bool has_baseline() const { return !before_.empty(); }
  Verdict judge(const Servers& servers) const;

 private:
  const Knob* knob_;
  int64_t began_ms_;
  Servers before_;
};

}  // namespace cowbell::agent
