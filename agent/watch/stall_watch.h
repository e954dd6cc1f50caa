#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "agent/model/stall_tracker.h"
#include "agent/watch/flight_recorder.h"
#include "agent/watch/process_watch.h"
#include "agent/watch/record_store.h"

namespace cowbell::agent {

// The stalls of one target, from the first sign of each to its record. It belongs to the thread of
// the target's watcher, and needs no connection to the server.
class StallWatch {
 public:
  // `wake` is called from another thread when advance() has something to do.
  StallWatch(FlightRecorder& recorder, const ProcessWatch& process, const Clock& clock,
             const std::string& target, StallThresholds thresholds, std::function<void()> wake);
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

  void observe(const KernelEvent& event) { tracker_.observe(event); }
  // `info` is the answer to a heartbeat or a poll.
  void exchanged(const Exchange& exchange, const Info& info) {
    tracker_.exchanged(exchange, info, now());
  }
  void polled(const std::shared_ptr<const ServerPoll>& poll) { tracker_.polled(poll, now()); }
  void server_lost() { tracker_.server_lost(); }

  // Puts what is new into `state` and `store`, and returns whether there was anything. `waiting` is
  // the question that the server has not answered yet, if there is one.
  bool advance(TargetState& state, RecordStore& store, const Exchange* waiting = nullptr);
  // For when the watcher stops: records all that is known, with a stall that has not ended.
  void finish(TargetState& state, RecordStore& store);

  bool wants_poll() const { return tracker_.wants_poll(clock_.monotonic_us()); }

 private:
  // Outlives this, if the recorder is still at work.
  struct Inbox {
    std::mutex mutex;
    std::condition_variable filled;
    std::vector<StallRecord> stalls;
    int expected = 0;
    std::function<void()> wake;
  };

  Moment now() const;
  void hand_over(std::vector<StallClues> stalls, const TargetState& state);
  bool keep_explained(TargetState& state, RecordStore& store);
  void keep(StallRecord stall, TargetState& state, RecordStore& store);
  void post_saves(const TargetState& state, const RecordStore& store, int64_t now_unix_ms);

  FlightRecorder& recorder_;
  const ProcessWatch& process_;
  const Clock& clock_;
  StallTracker tracker_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  int64_t posted_save_unix_ms_ = 0;
};

}  // namespace cowbell::agent
