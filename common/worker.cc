#include "common/worker.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace cowbell {
namespace {

class WorkerThread final : public Worker {
 public:
  explicit WorkerThread(const char* name) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    // A fault whose signal is blocked ends the process without the crash report.
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    thread_ = std::thread([this] { run(); });
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    pthread_setname_np(thread_.native_handle(), name);
  }

  ~WorkerThread() override {
    post([this] { stopped_ = true; });
    thread_.join();
  }

  void post(std::function<void()> job) final {
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      ++posted_;
    }
    job_posted_.notify_one();
  }

  void post_after(int64_t delay_ms, std::function<void()> job) override {
    {
      const std::lock_guard lock(mutex_);
      delayed_.emplace(Steady::now() + std::chrono::milliseconds(delay_ms), std::move(job));
    }
    job_posted_.notify_one();
  }

  void drain() override {
    std::unique_lock lock(mutex_);
    job_finished_.wait(lock, [this, awaited = posted_] { return finished_ >= awaited; });
  }

 private:
  using Steady = std::chrono::steady_clock;

  void wait_for_job(std::unique_lock<std::mutex>& lock) {
    while (true) {
      while (!delayed_.empty() && delayed_.begin()->first <= Steady::now()) {
        jobs_.push_back(std::move(delayed_.extract(delayed_.begin()).mapped()));
        ++posted_;
      }
      if (!jobs_.empty()) return;
      if (delayed_.empty()) {
        job_posted_.wait(lock);
      } else {
        job_posted_.wait_until(lock, delayed_.begin()->first);
      }
    }
  }

  void run() {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      wait_for_job(lock);
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      job = nullptr;  // What the job captured is released before drain() returns.
      lock.lock();
      ++finished_;
      job_finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable job_finished_;
  std::deque<std::function<void()>> jobs_;
  std::multimap<Steady::time_point, std::function<void()>> delayed_;
  uint64_t posted_ = 0;
  uint64_t finished_ = 0;
  bool stopped_ = false;  // Only the thread itself touches this.
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Worker> start_worker_thread(const char* name) {
  return std::make_unique<WorkerThread>(name);
}

}  // namespace cowbell
