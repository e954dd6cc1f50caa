#pragma once

#include <deque>
#include <optional>

#include "agent/model/target_state.h"

namespace cowbell::agent {

// Tells when a primary's replicas keep needing full syncs: within ten minutes, two more than it
// has replicas. The loop is over once every replica has stayed online for a minute.
class SyncLoopDetector {
 public:
  std::optional<SyncLoop> polled(const ServerPoll& poll);

 private:
  struct FullSync {
    int64_t monotonic_us = 0;
    double offset = 0;
  };

  std::deque<FullSync> syncs_;
  std::optional<int64_t> counted_;
  size_t most_replicas_ = 0;
  int64_t unsettled_us_ = 0;
};

}  // namespace cowbell::agent
