#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/model/timeline_tracker.h"
#include "agent/watch/timeline_file.h"

namespace cowbell::agent {

// Keeps one target's timeline and its file up to date. It belongs to the thread of the target's
// watcher. One that was not opened has no file.
class TimelineWatch {
 public:
  // Fails, and leaves the file alone, if it is in no format that this version knows.
  static Result<TimelineWatch> open(StoreFolder& folder, const std::string& target);

  void replied(int64_t after_us) { tracker_.replied(after_us); }
  void observe(const TargetState& state, int64_t now_unix_ms);
  // For when the watcher stops.
  void finish(int64_t now_unix_ms);

  std::shared_ptr<const SharedTimeline> timeline() const { return shared_; }

 private:
  // Only this thread changes it, so it reads without the lock.
  std::shared_ptr<SharedTimeline> shared_ = std::make_shared<SharedTimeline>();
  TimelineTracker tracker_;
  std::optional<TimelineFile> file_;
  int64_t flushed_unix_ms_ = 0;
  bool has_unflushed_event_ = false;
};

}  // namespace cowbell::agent
