#pragma once

// The 24 bits that eviction keeps for each key. Under LRU they are a clock in seconds, which wraps
// after 194 days. Under LFU they are 16 bits of the minute of last use and an 8-bit logarithmic
// counter. After a switch to LFU, a key that has only a clock counts as created at the switch.

#include "server/store/keyspace/entry.h"
#include "server/store/keyspace/keyspace_settings.h"

namespace cowbell {

class AccessTracker {
 public:
  AccessTracker(const KeyspaceSettings& settings, Random& random, const int64_t& now_ms)
      : settings_(settings), random_(random), now_ms_(now_ms) {}

  // To be called each time that the clock has moved.
  void follow_policy() {
    if (!settings_.counts_frequency()) lru_until_ms_ = now_ms_;
  }

  AccessStamp for_new_key() const;
  AccessStamp after_use(AccessStamp stamp) const;
  // For RESTORE and for loading. Each gives a new key's stamp under the other policy.
  AccessStamp for_idle_seconds(int64_t seconds) const;
  AccessStamp for_frequency(uint8_t frequency) const;

  // Under LFU this is in whole minutes, and wraps after 45 days.
  int64_t idle_seconds(AccessStamp stamp) const;
  uint8_t frequency(AccessStamp stamp) const;
  uint32_t lru_clock() const;

 private:
  uint32_t minute() const;

  const KeyspaceSettings& settings_;
  Random& random_;
  const int64_t& now_ms_;
  int64_t lru_until_ms_ = 0;
};

}  // namespace cowbell
