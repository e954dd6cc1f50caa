#pragma once

// Finds the stalls of one server, and gathers the clues to each.
//
// With probes, a stall is a long turn of the event loop, and the kernel reports it. The agent's own
// questions add what the kernel cannot see: a reply that is late although the loop turns, and
// writers that wait out a pause. Without probes, those questions and the slow log are all there is.

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "agent/model/stall_clues.h"
#include "agent/model/write_pauses.h"

namespace cowbell::agent {

// One question to the server. `answered_us` is never later than the agent saw the server silent,
// give or take a few milliseconds, so a slow agent does not make a slow server.
struct Exchange {
  int64_t asked_us = 0;
  int64_t answered_us = 0;
  bool stopped = false;  // The process was seen stopped meanwhile.
  bool busy = false;     // The server answered BUSY meanwhile.
};

struct StallThresholds {
  // `configured_ms` is 0 for the defaults.
  static StallThresholds from(int configured_ms) {
    const int64_t configured_us = int64_t{configured_ms} * 1000;
    return configured_ms > 0 ? StallThresholds{configured_us, configured_us} : StallThresholds();
  }

  int64_t turn_us = 10'000;
  int64_t reply_us = 50'000;
};

// A moment, by both clocks, and the command thread's state then if it is probed.
struct Moment {
  int64_t monotonic_us = 0;
  int64_t unix_ms = 0;
  std::optional<LoopFigures> loop;
};

class StallTracker {
 public:
  StallTracker(std::string target, StallThresholds thresholds)
      : target_(std::move(target)), thresholds_(thresholds) {}

  void observe(const KernelEvent& event);
  // `info` is the answer, if it was to INFO.
  void exchanged(const Exchange& exchange, const Info& info, const Moment& now);
  void polled(const std::shared_ptr<const ServerPoll>& poll, const Moment& now);
  void note_throttling(std::optional<int64_t> throttled_us, const Moment& now);
  // The connection has ended, and the next poll may be of another process.
  void server_lost();

  // The stalls that are ready to be explained. With `poll_expected`, each waits for the next poll.
  std::vector<StallClues> take(const Moment& now, bool poll_expected);
  bool wants_poll(int64_t now_us) const;
  // `waiting` is the question that has not been answered yet, or null.
  const std::optional<OngoingStall>& ongoing(const Exchange* waiting, const Moment& now);

 private:
  struct Sighting {
    int64_t started_us = 0;
    int64_t ended_us = 0;
    int64_t earliest_us = 0;  // It cannot have begun before this.
    int64_t latest_us = 0;    // Nor have ended after this.
    StallClues clues;
    // For a late reply of a probed server, until it is known how much of it was spent in turns.
    std::optional<uint64_t> turns_ns_before;
    bool loop_was_seen = false;  // Before the question. If not, a turn may have gone untimed.
    bool explained_by_turns = false;
    bool delayed_a_reply = false;  // For an I/O thread's.
  };
  struct LoggedCommand {
    SlowCommand command;
    int64_t from_us = 0;  // It ran at some time between these.
    int64_t to_us = 0;
  };

  Sighting& sight(int64_t started_us, int64_t ended_us);
  void sight_late_reply(const Exchange& exchange, const Moment& now);
  void sight_pause(const std::optional<WritePauses::Span>& span);
  void sight_reported(const ServerPoll& poll);
  void weigh_against_turns(Sighting& sighting, const Moment& now) const;
  void relate_threads();
  static bool awaits_other_threads(const Sighting& sighting, const Moment& now);
  static bool is_real(const Sighting& sighting);
  void share_slow_commands(std::vector<Sighting>& sightings);
  static void restore_order_of_commands(std::vector<Sighting>& sightings);
  StallClues finish(Sighting sighting, const Moment& now);

  std::string target_;
  StallThresholds thresholds_;
  std::vector<Sighting> sightings_;
  std::deque<std::shared_ptr<const ServerPoll>> polls_;  // The newest last.
  std::vector<LoggedCommand> logged_;
  std::deque<std::pair<int64_t, int64_t>> throttling_;  // When each new reading was first seen.
  std::optional<ForkEvent> last_fork_;
  int64_t last_stall_ended_us_ = 0;

  // At the latest exchange.
  int64_t answered_us_ = 0;
  std::optional<uint64_t> turns_ns_;
  WritePauses pauses_;

  std::optional<OngoingStall> ongoing_;
  std::string announced_id_;
  int64_t announced_us_ = 0;
};

}  // namespace cowbell::agent
