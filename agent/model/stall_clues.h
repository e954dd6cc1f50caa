#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/sources/kernel/events.h"

namespace cowbell::agent {

// All that is known of one stall, before its cause is named.
struct StallClues {
  bool is_on_io_thread() const { return turn && !turn->on_command_thread; }
  // What told the server to hold its clients back; empty if nothing did.
  std::string pause() const;

  std::string id;
  int64_t started_unix_ms = 0;
  double seconds = 0;
  double threshold_seconds = 0;

  // From the kernel.
  std::optional<StallEvent> turn;
  std::optional<StallEvent> absent_worker;  // An I/O thread that was off the CPU for most of it.
  std::optional<ForkEvent> fork;
  bool kept_serving = false;                // A reply was late, though the loop was seen to turn.
  bool stopped = false;                     // By /proc, for a server without probes.
  std::optional<double> throttled_seconds;  // The cgroup's, from before the stall until after it.

  // From the server.
  bool answered_busy = false;  // As it does while a script runs past its time limit.
  bool writes_only = false;    // Clients waited, and the agent's own questions were answered.
  std::string pause_seen;      // While it lasted.
  // Two polls before the stall, which give the usual rates, and one after. Any may be null.
  std::shared_ptr<const ServerPoll> earlier;
  std::shared_ptr<const ServerPoll> before;
  std::shared_ptr<const ServerPoll> after;
  std::vector<SlowCommand> slow_commands;  // Only those that fit in the stall.
};

// What told the server to hold its clients back between the two polls; empty if nothing did.
std::string pause_between(const ServerPoll* before, const ServerPoll* after);

}  // namespace cowbell::agent
