#pragma once

#include <deque>

#include "common/worker.h"

namespace cowbell {

// Runs its jobs only when the test says so.
class ManualWorker final : public Worker {
 public:
  void post(std::function<void()> job) override { jobs_.push_back(std::move(job)); }
  void drain() override {
    while (run_one()) {
    }
  }

  bool run_one() {
    if (jobs_.empty()) return false;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    job();
    return true;
  }
  size_t waiting() const { return jobs_.size(); }

 private:
  std::deque<std::function<void()>> jobs_;
};

}  // namespace cowbell
