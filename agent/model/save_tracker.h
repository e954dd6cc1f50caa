#pragma once

// Turns what is seen of a server's children into one record a save.
//
// The kernel gives the moments and the exact figures, but not what the child was for. So a probed
// save opens at its fork, takes its kind from the next poll, and closes at the first poll after its
// exit. A save that the probes did not see begin is followed through the polls alone.

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "agent/model/save_cost.h"
#include "agent/model/target_state.h"
#include "agent/sources/kernel/events.h"

namespace cowbell::agent {

// The server and its child at one moment.
struct SaveSample {
  int64_t monotonic_us = 0;
  int64_t unix_ms = 0;
  KernelFigures kernel;
  ProcessStatus parent;
  std::optional<SaveMemory> memory;
  std::optional<int64_t> child_cpu_ticks;
  bool child_gone = false;
};

class SaveTracker {
 public:
  // `throttled_us`: for how long the cgroup was throttled since a moment before the fork.
  void forked(const ForkEvent& fork, int64_t ended_us, const SaveSample& now,
              std::optional<int64_t> throttled_us);
  void child_exited(const ChildExitEvent& exit);
  void sampled(const SaveSample& now);
  // `probed`: the probes report this server's forks.
  void polled(const std::shared_ptr<const ServerPoll>& poll, bool probed);
  // No poll will tell any more about the saves so far.
  void server_lost();

  // Those that have closed since the last call, the oldest first.
  std::vector<SaveRecord> take_finished() { return std::exchange(finished_, {}); }
  std::optional<SaveRecord> running() const;
  // When the newest save began that is not finished, though its child may have ended.
  std::optional<int64_t> open_since_unix_ms() const;
  // 0 without a save. Nothing if its child cannot be watched.
  std::optional<double> no_progress_seconds() const;
  bool idle() const { return open_.empty(); }
  bool wants_poll() const;
  // Since the latest probed child ended. Nothing once there is a newer one.
  std::optional<int64_t> copied_after_exit(const KernelFigures& kernel) const;

 private:
  struct OpenSave {
    SaveRecord record;
    int child_pid = 0;
    int64_t started_us = 0;
    int64_t forked_us = 0;  // When fork returned.
    int64_t latest_us = 0;
    std::shared_ptr<const ServerPoll> before;
    CopyTotals at_fork;
    SaveCost cost;
    bool classified = false;
    bool forkless = false;
    bool overtaken = false;
    std::optional<int64_t> ended_us;
    std::optional<int64_t> gone_since_us;
    std::optional<int64_t> cpu_ticks;
    std::optional<int64_t> keys_written;
    int64_t progressed_us = 0;
  };

  static void take_memory(OpenSave& save, const SaveSample& now);
  static void take_reported_memory(OpenSave& save, const Info& info, bool final);
  void end(OpenSave& save, const ChildExitEvent& exit);
  void follow_without_probes(const ServerPoll& poll, bool probed);
  OpenSave open_from_poll(const ServerPoll& poll, bool running) const;
  void give_up_on_overtaken(int64_t now_us);
  bool server_has_judged(const ServerPoll& poll) const;
  void take_verdict(OpenSave& save, const ServerPoll& poll) const;
  void close_settled(const ServerPoll* poll);

  std::deque<OpenSave> open_;
  std::vector<SaveRecord> finished_;
  std::shared_ptr<const ServerPoll> poll_;
  std::optional<ChildExitEvent> early_exit_;
  std::optional<uint64_t> copied_at_exit_;
  KernelFigures measured_;  // Only which figures it has matters.
};

}  // namespace cowbell::agent
