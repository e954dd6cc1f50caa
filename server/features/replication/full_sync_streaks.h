#pragma once

// A replica whose buffer overflows, or whose place has left the backlog, needs a full sync, and
// that sync's fork makes the next overflow likelier. This counts how often in a row that has
// happened to each replica, and spaces its syncs out.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

namespace cowbell {

class FullSyncStreaks {
 public:
  // The replica was left behind. Returns how many times in a row that now is.
  int note(const std::string& replica, int64_t now_ms) {
    std::erase_if(by_replica_,
                  [&](const auto& one) { return now_ms - one.second.latest_ms > kMemoryMs; });
    if (by_replica_.size() >= kMostReplicas) by_replica_.erase(by_replica_.begin());
    Streak& streak = by_replica_[replica];
    streak.latest_ms = now_ms;
    return ++streak.length;
  }

  // When its next full sync may begin: at once the first time, then after 1, 2, 4... seconds.
  int64_t next_sync_ms(const std::string& replica) const {
    const auto found = by_replica_.find(replica);
    if (found == by_replica_.end() || found->second.length < 2) return 0;
    return found->second.latest_ms +
           (int64_t{1000} << std::min(found->second.length - 2, kMostDoublings));
  }

 private:
  static constexpr int64_t kMemoryMs = 15 * 60 * 1000;
  static constexpr size_t kMostReplicas = 256;
  static constexpr int kMostDoublings = 8;

  struct Streak {
    int length = 0;
    int64_t latest_ms = 0;
  };

  std::map<std::string, Streak> by_replica_;
};

}  // namespace cowbell
