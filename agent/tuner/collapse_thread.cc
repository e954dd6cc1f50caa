#include "agent/tuner/collapse_thread.h"

#include <chrono>
#include <condition_variable>

namespace cowbell::agent {

bool rest_for(const std::stop_token& stop, int64_t microseconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::microseconds(microseconds),
                                         [] { return false; });
  return !stop.stop_requested();
}

CollapseThread::CollapseThread(const Target& target, std::unique_ptr<HeapPages> pages,
                               const Clock& clock, std::mutex& turn, bool resumed)
    : collapser_(std::move(pages), clock, resumed) {
  thread_ = std::jthread([this, &target, &turn](const std::stop_token& stop) {
    for (int64_t rest_us = 0; rest_for(stop, rest_us);) {
      const std::lock_guard my_turn(turn);
      rest_us = collapser_.step(*target.state());
      const std::lock_guard lock(mutex_);
      status_ = collapser_.status();
    }
  });
}

CollapseStatus CollapseThread::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace cowbell::agent
