#pragma once

// Asks the server what the storm tracker needs beyond the poll, within a small budget.
//
// Cowbell samples writes and evictions itself, and is asked only during a storm. Of another server
// that can evict, the agent takes 200 keys and the list of clients: at each poll of a storm, and
// now and then beforehand, to have something to compare with.

#include "agent/model/storm_tracker.h"

namespace cowbell::agent {

class RecordStore;

class StormWatch {
 public:
  StormWatch(const std::string& target, int prefix_depth, RecordStore& store);

  // Fails if the connection does.
  Status polled(const StormTracker::Poll& poll, const AskServer& ask);
  void server_lost();
  const Storms& storms() const { return storms_; }

 private:
  Status take_samples(const ServerPoll& poll, const AskServer& ask, StormSamples& samples);
  bool wants_calm_samples(const ServerPoll& poll) const;
  void keep(const std::optional<StormRecord>& ended);

  std::string target_;
  RecordStore& store_;
  StormTracker tracker_;
  Storms storms_;
  int64_t poll_due_us_ = 0;
  int64_t period_ = 0;  // Of the server's samples: the last that is not wanted.
  int64_t sampled_us_ = 0;
  int64_t keys_when_sampled_ = -1;
  // After a refusal, each question rests until then.
  int64_t flow_due_us_ = 0;
  int64_t keys_due_us_ = 0;
  int64_t clients_due_us_ = 0;
};

}  // namespace cowbell::agent
