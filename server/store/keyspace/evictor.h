#pragma once

// Keeps the data within maxmemory.
//
// What counts is the heap, less what lazy free is about to return, plus the policy's tables and
// any overhead that the caller declares. Each eviction is charged to a cause: excess that appeared
// because the limit fell or the overhead rose is a debt that the next evictions pay, and the rest
// is due to new data.

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/store/keyspace/keyspace.h"

namespace cowbell {

class Clock;

enum class EvictionCause : uint8_t { kNewData, kLoweredLimit, kOverhead };

struct EvictionStats {
  // Upper bounds, in seconds, of all but the last bucket of `by_idle_time`.
  static constexpr std::array<int64_t, 7> kIdleBounds{1, 10, 60, 600, 3600, 21600, 86400};

  std::array<uint64_t, 3> by_cause{};
  std::array<uint64_t, kIdleBounds.size() + 1> by_idle_time{};
  uint64_t idle_seconds = 0;
  uint64_t bytes = 0;
  uint64_t busy_us = 0;
  uint64_t over_limit_us = 0;  // In spells that have ended.

  uint64_t keys() const { return by_cause[0] + by_cause[1] + by_cause[2]; }
};

class Evictor {
 public:
  Evictor(Keyspace& keyspace, const Clock& clock) : keyspace_(keyspace), clock_(clock) {}

  size_t counted_bytes() const {
    return keyspace_.live_bytes() + keyspace_.access().policy_bytes() + overhead_;
  }
  size_t overhead() const { return overhead_; }
  void set_overhead(size_t bytes);

  bool has_work() const {
    const int64_t limit = keyspace_.settings().maxmemory;
    return limit != known_limit_ || over_limit_since_us_.has_value() ||
           (limit != 0 && counted_bytes() > size_t(limit));
  }
  // Before a command. False if memory is over the limit and nothing can be evicted. While the
  // timer is catching up, this only keeps memory from rising, so a pipeline is not slowed.
  bool make_room() { return evict_down_to(behind_ ? ceiling_ : 0); }
  // Whether the time budget ran out, and catch_up() should be called between commands.
  bool behind() const { return behind_; }
  void catch_up() { evict_down_to(0); }
  // For as long as the limit does not apply, as on a replica.
  void stand_down();

  // How long memory has now been over the limit; 0 if it is not.
  int64_t over_limit_us() const;
  size_t evictable_keys() const;
  const EvictionStats& stats() const { return stats_; }
  void reset_stats();
  // Hears of each key that is about to be evicted.
  void set_victim_listener(std::function<void(const Entry&)> listener) {
    victim_listener_ = std::move(listener);
  }

 private:
  struct Candidate {
    uint64_t idleness = 0;
    int database = 0;
    std::string key;
  };
  struct Victim {
    Database* database = nullptr;
    Entry* entry = nullptr;
  };
  static constexpr size_t kPoolSize = 16;

  size_t excess_over(int64_t limit) const;
  void note_limit();
  int64_t time_budget_us() const;
  bool evict_down_to(size_t tolerated);
  void end_spell_over_limit(int64_t now_us);
  bool evict_one();
  bool delete_expired_keys();
  HashTable::Among candidates() const;
  uint64_t idleness(const Entry& entry) const;
  void offer(const Entry& entry, int database);
  Victim idlest();
  UseHistory history_of(const Entry& entry) const;
  void sample_for_adaptive_policy(size_t wanted);
  Victim least_worth();
  Victim any();
  void evict(Victim victim);

  Keyspace& keyspace_;
  const Clock& clock_;
  EvictionStats stats_;
  std::function<void(const Entry&)> victim_listener_;
  size_t overhead_ = 0;
  int64_t known_limit_ = 0;
  size_t limit_debt_ = 0;
  size_t overhead_debt_ = 0;
  bool behind_ = false;
  size_t ceiling_ = 0;
  std::optional<int64_t> over_limit_since_us_;
  int64_t expired_before_ms_ = 0;
  int next_database_ = 0;
  std::array<Candidate, kPoolSize> pool_;  // The idlest is last.
  size_t pooled_ = 0;
  std::vector<const Entry*> sampled_;
  EvictionPolicy pool_policy_ = EvictionPolicy::kNoEviction;
};

}  // namespace cowbell
