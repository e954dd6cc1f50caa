#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/model/timeline.h"

namespace cowbell::agent {

struct TimelineChanges {
  std::vector<TimelineSample> samples;
  std::vector<TimelineEvent> events;
};

// Turns one target's states, seen about once a second, into its timeline.
class TimelineTracker {
 public:
  // Adds to `timeline`, which may come from an earlier run of the agent, and returns what it added.
  TimelineChanges observe(const TargetState& state, int64_t now_unix_ms, Timeline& timeline);
  void replied(int64_t after_us) { slowest_reply_us_ = std::max(slowest_reply_us_, after_us); }
  bool has_begun() const { return has_begun_; }

 private:
  void follow_availability(const TargetState& state, int64_t now_unix_ms, const Timeline& timeline,
                           TimelineChanges& changes) const;
  void follow_poll(const ServerPoll& poll, LastSeen& seen, TimelineChanges& changes);

  bool has_begun_ = false;
  int64_t restarts_ = 0;
  // The server's counters at the last poll, which ended at its to_unix_ms.
  std::optional<TimelineSample> counters_;
  int64_t polled_us_ = 0;
  int64_t own_commands_ = 0;
  int64_t slowest_reply_us_ = 0;
  bool was_silent_ = false;
};

}  // namespace cowbell::agent
