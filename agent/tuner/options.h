#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "agent/tuner/knobs.h"

namespace cowbell::agent {

enum class TuneMode : uint8_t { kOff, kAdvise, kApply };
inline constexpr std::array<std::string_view, 3> kTuneModeNames{"off", "advise", "apply"};

// The journal of `cowbell tune apply`, under the root. Only root writes here, so that nothing the
// unprivileged agent leaves behind can make root change the host.
inline constexpr const char* kHostJournalFolder = "/var/lib/cowbell-tune";

struct TunerOptions {
  TuneMode mode = TuneMode::kAdvise;
  std::vector<const Knob*> allowed;
  int64_t window_ms = 30'000;
  std::string state_dir;
  std::string root;
};

}  // namespace cowbell::agent
