#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "agent/tuner/collapser.h"

namespace cowbell::agent {

// Steps a Collapser until it is told to end, and then splits the heap if the kernel needs that.
class CollapseThread {
 public:
  enum class Start : uint8_t {
    kFresh,
    kResumed,  // An earlier agent collapsed this heap.
    kEnding,   // The same, and it is only to be split.
  };
  // How long the destructor waits for a save to end. The unit's TimeoutStopSec is longer.
  static constexpr int64_t kMostStopWaitUs = 600'000'000;

  // Those that share `turn` step one at a time, so that many servers cost no more than one core.
  CollapseThread(const Target& target, std::unique_ptr<HeapPages> pages, const Clock& clock,
                 std::mutex& turn, Start start);
  ~CollapseThread();

  CollapseStatus status() const;
  void end() { thread_.request_stop(); }
  bool is_ending() const { return thread_.get_stop_token().stop_requested(); }
  // Nothing until the thread has ended; then whether the heap was left in a safe state.
  std::optional<Status> outcome() const;

 private:
  Status split(const std::string& target);

  const Clock& clock_;
  mutable std::mutex mutex_;
  CollapseStatus status_;
  std::optional<Status> outcome_;
  Collapser collapser_;
  std::atomic<int64_t> give_up_us_ = INT64_MAX;
  std::jthread thread_;
};

// Returns false, early, if the thread is asked to stop.
bool rest_for(const std::stop_token& stop, int64_t microseconds);

}  // namespace cowbell::agent
