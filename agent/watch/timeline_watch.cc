#include "agent/watch/timeline_watch.h"

#include <cstdlib>

namespace cowbell::agent {
namespace {

// The most that the charts lose when the agent is killed. An event is written at once.
constexpr int64_t kTimelineFlushPeriodMs = 10'000;

}  // namespace

Result<TimelineWatch> TimelineWatch::open(StoreFolder& folder, const std::string& target) {
  TimelineWatch watch;
  if (folder.path.empty()) return watch;
  Result<Timeline> stored = watch.file_.emplace(folder, target).load();
  COWBELL_TRY(stored);
  watch.shared_->timeline = std::move(*stored);
  return watch;
}

void TimelineWatch::observe(const TargetState& state, int64_t now_unix_ms) {
  std::unique_lock lock(shared_->mutex);
  const TimelineChanges changes = tracker_.observe(state, now_unix_ms, shared_->timeline);
  lock.unlock();
  if (!file_) return;
  file_->note(changes);
  has_unflushed_event_ |= !changes.events.empty();
  if (flushed_unix_ms_ == 0) flushed_unix_ms_ = now_unix_ms;
  const bool is_due =
      has_unflushed_event_ || std::abs(now_unix_ms - flushed_unix_ms_) >= kTimelineFlushPeriodMs;
  if (!is_due || file_->is_being_written()) return;
  file_->flush(shared_->timeline);
  flushed_unix_ms_ = now_unix_ms;
  has_unflushed_event_ = false;
}

void TimelineWatch::finish(int64_t now_unix_ms) {
  if (!file_ || !tracker_.has_begun()) return;
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->timeline.last_seen.unix_ms = now_unix_ms;
  }
  file_->flush(shared_->timeline);
}

}  // namespace cowbell::agent
