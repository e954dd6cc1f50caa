#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace cowbell {

// Runs jobs one at a time, in order, away from the command thread.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual void post(std::function<void()> job) = 0;
  // Posts the job once that time has passed, unless the worker is destroyed first.
  virtual void post_after(int64_t delay_ms, std::function<void()> job) = 0;
  // Returns once every job posted so far has run.
  virtual void drain() = 0;
};

// The thread takes no signals. Destroying the worker drains it. `name` is at most 15 characters.
std::unique_ptr<Worker> start_worker_thread(const char* name);

}  // namespace cowbell
