#pragma once

// One thread for each target, so that a hung one delays no other. Each round it asks the server
// something (a heartbeat or, once a second and after anything of note, a poll), takes the kernel's
// events, and feeds both to the trackers. Readers get immutable states and never wait for it.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "agent/model/save_tracker.h"
#include "agent/model/sync_loop.h"
#include "agent/watch/process_watch.h"
#include "agent/watch/record_store.h"
#include "agent/watch/server_link.h"
#include "agent/watch/stall_watch.h"
#include "agent/watch/storm_watch.h"
#include "agent/watch/timeline_watch.h"

namespace cowbell::agent {

struct WatchOptions {
  std::string root;
  int stall_threshold_ms = 0;  // 0: the default of each way of seeing a stall.
  int heartbeat_ms = 25;       // 0: only polls.
  int key_prefix_depth = 1;
  std::shared_ptr<RecentHost> host = std::make_shared<RecentHost>();
};

class TargetWatcher final : public Target {
 public:
  TargetWatcher(TargetSpec spec, WatchOptions options, const Clock& clock, Probes* probes,
                FlightRecorder& recorder, RecordStore store, TimelineWatch timeline);
  ~TargetWatcher() override;

  Endpoint endpoint() const override;
  std::shared_ptr<const TargetState> state() const override;

  // Returns once the server has answered, refused or been found stalled, or the time is up.
  void await_first_look(int timeout_ms) const;
  // When the thread last showed that it runs.
  int64_t alive_at_us() const { return alive_at_us_; }
  void request_stop();
  // Runs a round now.
  void wake();
  // The next round takes it up. The connection stays unless its address or login has changed.
  void reconfigure(TargetSpec spec);
  // How many discovered servers there are. The more, the less often each of them is asked.
  void set_crowd(int count) { crowd_ = count; }

 private:
  void run();
  // Sleeps. False if the watcher is to stop.
  bool rest(int64_t microseconds);
  void take_spec();
  int64_t round_us() const;
  int64_t poll_period_us() const;
  Status connect();
  Status ask_server();
  Status follow_storms(const std::shared_ptr<const ServerPoll>& poll);
  bool keep_waiting(Exchange& exchange);
  void disconnected(const Error& error);
  void watch_without_link();
  void find_process(const ServerPoll& poll);
  void adopt_given_process();

  KernelFigures follow_kernel();
  void take_poll(const std::shared_ptr<const ServerPoll>& poll);
  void extend_history(const std::shared_ptr<const ServerPoll>& poll);
  void keep_saves();
  void amend_last_save(const KernelFigures& kernel, bool final);
  void set_availability(Availability availability, const std::string& problem);
  void publish();

  const WatchOptions options_;
  const Clock& clock_;

  // These come first, because the probes and the recorder call wake() for as long as they can.
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool woken_ = false;

  // The thread's own.
  TargetSpec spec_;
  TargetState draft_;
  RecordStore store_;
  TimelineWatch timeline_;
  ProcessWatch process_;
  std::optional<ServerLink> link_;
  SaveTracker saves_;
  StallWatch stalls_;
  StormWatch storms_;
  SyncLoopDetector sync_loop_;
  std::shared_ptr<const ServerPoll> history_base_;
  std::string run_id_;
  Error obstacle_;  // Why there is no link.
  int failures_ = 0;
  std::set<std::string> logged_problems_;
  pid_t given_pid_ = 0;
  std::optional<int64_t> headroom_between_saves_;
  int64_t connect_due_us_ = 0;
  int64_t poll_due_us_ = 0;
  int64_t find_due_us_ = 0;
  int64_t sample_due_us_ = 0;
  int64_t amend_due_us_ = 0;
  int64_t published_us_ = 0;

  // Under the mutex.
  std::shared_ptr<const TargetState> published_;
  Endpoint endpoint_;
  std::optional<TargetSpec> next_spec_;
  bool looked_ = false;
  std::atomic<int> crowd_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> alive_at_us_;
  std::thread thread_;
};

}  // namespace cowbell::agent
