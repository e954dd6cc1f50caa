#pragma once

// Names the cause of one stall. A cause is named only if it accounts for much of the stall, and
// the deepest such cause wins: a fork that is slow because it was throttled is throttling, and a
// command that is slow because it faulted is copy-on-write.

#include <optional>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/sources/kernel/figures.h"

namespace cowbell::agent {

struct StallClues {
  int64_t started_unix_ms = 0;
  double seconds = 0;
  double threshold_seconds = 0;
  CommandThreadTimes spent;  // From just before the stall to its end.
  std::optional<double> throttled_seconds;
  std::optional<ForkEvent> fork;
  bool stopped = false;
  // Two polls before the stall, which give the usual rates, and one after. Any may be null.
  const ServerPoll* earlier = nullptr;
  const ServerPoll* before = nullptr;
  const ServerPoll* after = nullptr;
  std::vector<SlowCommand> slow_commands;
};

StallRecord explain_stall(const StallClues& clues);

}  // namespace cowbell::agent
