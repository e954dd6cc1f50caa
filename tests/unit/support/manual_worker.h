#pragma once

#include <deque>
#include <map>

#include "common/clock.h"
#include "common/worker.h"

namespace cowbell {

// Runs its jobs only when the test says so. Without a clock, a delayed job's time never comes.
class ManualWorker final : public Worker {
 public:
  ManualWorker() = default;
  explicit ManualWorker(const Clock& clock) : clock_(&clock) {}

  void post(std::function<void()> job) override { jobs_.push_back(std::move(job)); }
  void post_after(int64_t delay_ms, std::function<void()> job) override {
    if (clock_ != nullptr) delayed_.emplace(clock_->monotonic_ms() + delay_ms, std::move(job));
  }
  void drain() override {
    while (run_one()) {
    }
  }

  bool run_one() {
    if (waiting() == 0) return false;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    job();
    return true;
  }
  size_t waiting() {
    while (!delayed_.empty() && delayed_.begin()->first <= clock_->monotonic_ms()) {
      post(std::move(delayed_.extract(delayed_.begin()).mapped()));
    }
    return jobs_.size();
  }

 private:
  const Clock* clock_ = nullptr;
  std::deque<std::function<void()>> jobs_;
  std::multimap<int64_t, std::function<void()>> delayed_;
};

}  // namespace cowbell
