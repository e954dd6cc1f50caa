#pragma once

// One function for each cause of a stall. Each says how much of the stall its cause accounts for,
// and how it knows. explain_stall() chooses among them.

#include <string>

#include "agent/model/stall_clues.h"
#include "agent/model/stall_stacks.h"

namespace cowbell::agent {

struct Suspect {
  StallCause cause = StallCause::kUnknown;
  double seconds = 0;
  std::string evidence;
  std::string command;
};

// The clues, in the forms that the suspects use.
struct StallCase {
  explicit StallCase(const StallClues& given);

  // The server times its work by the wall clock, so whatever it was doing when it lost the CPU
  // looks slow to it. This takes that out.
  double less_waiting(double wall_seconds) const;
  // How much more a counter rose around the stall than it would have at its earlier rate.
  double excess(std::string_view field) const;
  // The longest event that the server's latency monitor, if it is on, noted during the stall.
  double spike_seconds(std::string_view event_prefix) const;

  const StallClues& clues;
  TurnAccount spent;  // All 0 without probes.
  StallStacks stacks;
  double waited = 0;  // For a CPU, the hypervisor's included.
};

// What the host did to the server: stall_suspects_host.cc.
Suspect suspect_stopped(const StallCase& stall);
Suspect suspect_steal(const StallCase& stall);
Suspect suspect_throttling(const StallCase& stall);
Suspect suspect_cpu_wait(const StallCase& stall);
Suspect suspect_swap(const StallCase& stall);
Suspect suspect_reclaim(const StallCase& stall);
Suspect suspect_fork(const StallCase& stall);
Suspect suspect_cow(const StallCase& stall);
Suspect suspect_disk(const StallCase& stall);
Suspect suspect_blocked(const StallCase& stall);
Suspect suspect_sleep(const StallCase& stall);
Suspect suspect_network(const StallCase& stall);

// What the server did itself: stall_suspects_server.cc.
Suspect suspect_pause(const StallCase& stall);
Suspect suspect_eviction(const StallCase& stall);
Suspect suspect_untimed_eviction(const StallCase& stall);
Suspect suspect_expiry(const StallCase& stall);
Suspect suspect_commands(const StallCase& stall);
Suspect suspect_busy(const StallCase& stall);

}  // namespace cowbell::agent
