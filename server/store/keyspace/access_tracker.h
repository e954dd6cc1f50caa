#pragma once

// The 24 bits that eviction keeps for each key. Under LRU and LRM they are a clock in seconds,
// which wraps after 194 days. Under LFU and the adaptive policy they are 16 bits of the AccessClock
// at the last use and an 8-bit counter. After a switch to LFU, a key that has only a clock counts
// as created at the switch.

#include <functional>
#include <memory>

#include "server/store/keyspace/access_clock.h"
#include "server/store/keyspace/entry.h"
#include "server/store/keyspace/keyspace_settings.h"

namespace cowbell {

class AdaptivePolicy;
struct UseHistory;

class AccessTracker {
 public:
  // `count_keys` tells how many keys the policy has to choose from.
  AccessTracker(const KeyspaceSettings& settings, Random& random, const int64_t& now_ms,
                std::function<size_t()> count_keys);
  ~AccessTracker();

  // To be called each time that the clock has moved.
  void follow_policy() {
    if (!settings_.counts_frequency() && lru_until_ms_ != now_ms_) {
      lru_until_ms_ = now_ms_;
      lru_until_tick_ = clock_.now();
    }
    if (fitted_limit_ != adaptive_limit()) fit_adaptive_policy();
  }

  // For a key that is being created. The adaptive policy may remember it from before an eviction.
  AccessStamp admit(int database, uint64_t hash);
  AccessStamp after_use(AccessStamp stamp, bool timed = true);
  // Under LRM, for a key that a command has changed.
  AccessStamp after_change() const { return {lru_clock(), false}; }
  // For a key without a past.
  AccessStamp for_new_key() const;
  // For RESTORE and for loading. Each gives a new key's stamp under the other policy.
  AccessStamp for_idle_seconds(int64_t seconds) const;
  AccessStamp for_frequency(uint8_t frequency) const;

  // Under LFU this is in whole minutes, and wraps after 45 days.
  int64_t idle_seconds(AccessStamp stamp) const;
  uint8_t frequency(AccessStamp stamp) const;
  uint32_t lru_clock() const;
  // How fit a key is to go, under LRU, LRM and LFU.
  uint64_t idleness(AccessStamp stamp) const;

  AdaptivePolicy& adaptive() { return *adaptive_; }
  UseHistory history(AccessStamp stamp) const;
  // What the policy takes beside the stamps. It counts against maxmemory.
  size_t policy_bytes() const { return policy_bytes_; }

 private:
  int64_t adaptive_limit() const { return settings_.adapts() ? settings_.maxmemory : 0; }
  void fit_adaptive_policy();

  const KeyspaceSettings& settings_;
  Random& random_;
  const int64_t& now_ms_;
  std::function<size_t()> count_keys_;
  int64_t lru_until_ms_ = 0;
  uint32_t lru_until_tick_ = 0;
  AccessClock clock_{now_ms_};
  std::unique_ptr<AdaptivePolicy> adaptive_;
  int64_t fitted_limit_ = 0;
  size_t admissions_until_fit_ = 0;
  size_t policy_bytes_ = 0;
};

}  // namespace cowbell
