#pragma once

// `cowbell tune apply` and `cowbell tune undo`: the agent's rules of conduct, run once by hand.

#include <functional>
#include <string>
#include <vector>

#include "agent/tuner/knob_values.h"
#include "agent/tuner/report.h"
#include "common/clock.h"

namespace cowbell::agent {

struct OneShot {
  // Each returns whether all went as asked. What did not has been said.
  // Tries the agent's advice on these host knobs, one after another.
  Result<bool> apply(const std::vector<const Knob*>& knobs, bool persist, bool retry) const;
  // Restores the open changes of the journal in `folder`, the newest first. No knobs means all.
  Result<bool> undo(const std::string& folder, const std::vector<const Knob*>& knobs) const;

  std::string root;
  KnobValues& values;
  const Clock& clock;
  std::function<Result<TuningReport>()> ask_agent;
  std::function<void()> pause;
  std::function<void(const std::string&)> say;
  std::function<bool()> is_interrupted = [] { return false; };
};

}  // namespace cowbell::agent
