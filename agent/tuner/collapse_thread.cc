#include "agent/tuner/collapse_thread.h"

#include <chrono>
#include <condition_variable>

#include "agent/tuner/heap_split.h"
#include "common/log.h"

namespace cowbell::agent {

bool rest_for(const std::stop_token& stop, int64_t microseconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::microseconds(microseconds),
                                         [] { return false; });
  return !stop.stop_requested();
}

CollapseThread::CollapseThread(const Target& target, std::unique_ptr<HeapPages> pages,
                               const Clock& clock, std::mutex& turn, Start start)
    : clock_(clock), collapser_(std::move(pages), clock, start != Start::kFresh) {
  thread_ = std::jthread([this, &target, &turn, start](const std::stop_token& stop) {
    for (int64_t rest_us = 0; start != Start::kEnding && rest_for(stop, rest_us);) {
      const std::lock_guard my_turn(turn);
      rest_us = collapser_.step(*target.state());
      const std::lock_guard lock(mutex_);
      status_ = collapser_.status();
    }
    const auto state = target.state();
    const bool splits =
        collapser_.may_have_collapsed() && copies_split_huge_pages(state->host->kernel);
    Status outcome = splits ? split(state->name) : Status();
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(outcome);
  });
  if (start == Start::kEnding) end();
}

CollapseThread::~CollapseThread() { give_up_us_ = clock_.monotonic_us() + kMostStopWaitUs; }

Status CollapseThread::split(const std::string& target) {
  log::notice("tuner: putting the heap of {} back on base pages, once no save runs", target);
  Status done = split_heap(collapser_.pages(), [this](int64_t microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    return clock_.monotonic_us() < give_up_us_;
  });
  if (!done) log::warning("tuner: {}: {}; run `cowbell tune undo`", target, done.error().message);
  return done;
}

std::optional<Status> CollapseThread::outcome() const {
  const std::lock_guard lock(mutex_);
  return outcome_;
}

CollapseStatus CollapseThread::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace cowbell::agent
