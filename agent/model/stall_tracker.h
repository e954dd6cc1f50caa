#pragma once

// Finds the stalls of one server. A heartbeat that goes unanswered shows a stall of any cause, but
// misses its beginning. The kernel's events and the slow log give exact lengths for some causes.
// Sightings that overlap are one stall, which is explained once the next poll has come.

#include <memory>
#include <optional>
#include <vector>

#include "agent/model/stall_cause.h"
#include "agent/sources/kernel/events.h"

namespace cowbell::agent {

// One question to the server. `answered_us` is never later than the agent saw the server silent,
// give or take a few milliseconds, so a slow agent does not make a slow server.
struct Exchange {
  int64_t asked_us = 0;
  int64_t answered_us = 0;
  bool stopped = false;  // The process was seen stopped meanwhile.
};

class StallTracker {
 public:
  explicit StallTracker(int64_t threshold_us) : threshold_us_(threshold_us) {}

  void observe(const KernelEvent& event);
  // `times` is read after the exchange, and after its kernel events were observed.
  void exchanged(const Exchange& exchange, const CommandThreadTimes& times);
  std::vector<StallRecord> polled(const std::shared_ptr<const ServerPoll>& poll,
                                  std::optional<int64_t> throttled_us);
  std::vector<StallRecord> server_lost(int64_t monotonic_us, int64_t unix_ms);
  bool wants_poll() const { return !sightings_.empty(); }

 private:
  struct Sighting {
    int64_t started_us = 0;
    int64_t ended_us = 0;
    int64_t earliest_us = 0;  // It cannot have begun before this.
    StallClues clues;
  };

  Sighting& sight(int64_t started_us, int64_t ended_us);
  std::vector<SlowCommand> new_slow_commands(const ServerPoll& poll) const;
  void sight_reported(const ServerPoll& poll, const std::vector<SlowCommand>& commands);

  int64_t threshold_us_;
  std::vector<Sighting> sightings_;
  std::optional<CommandThreadTimes> times_;
  int64_t answered_us_ = 0;
  std::optional<int64_t> throttled_us_;
  std::shared_ptr<const ServerPoll> earlier_;
  std::shared_ptr<const ServerPoll> before_;
};

}  // namespace cowbell::agent
