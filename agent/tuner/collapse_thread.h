#pragma once

#include <mutex>
#include <thread>

#include "agent/tuner/collapser.h"

namespace cowbell::agent {

// Steps a Collapser for as long as it lives.
class CollapseThread {
 public:
  // Those that share `turn` step one at a time, so that many servers cost no more than one core.
  CollapseThread(const Target& target, std::unique_ptr<HeapPages> pages, const Clock& clock,
                 std::mutex& turn, bool resumed);

  CollapseStatus status() const;

 private:
  mutable std::mutex mutex_;
  CollapseStatus status_;
  Collapser collapser_;
  std::jthread thread_;
};

// Returns false, early, if the thread is asked to stop.
bool rest_for(const std::stop_token& stop, int64_t microseconds);

}  // namespace cowbell::agent
