#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cowbell {

enum class EvictionPolicy : uint8_t {
  kVolatileLru,
  kVolatileLfu,
  kVolatileRandom,
  kVolatileTtl,
  kVolatileLrm,
  kVolatileAdaptive,
  kAllKeysLru,
  kAllKeysLfu,
  kAllKeysRandom,
  kAllKeysLrm,
  kAllKeysAdaptive,
  kNoEviction,
};

// As maxmemory-policy takes them, in the order of EvictionPolicy.
inline constexpr std::array<std::string_view, 12> kEvictionPolicyNames{
    "volatile-lru",   "volatile-lfu",      "volatile-random",  "volatile-ttl",
    "volatile-lrm",   "volatile-adaptive", "allkeys-lru",      "allkeys-lfu",
    "allkeys-random", "allkeys-lrm",       "allkeys-adaptive", "noeviction"};

// Named after the directives. All but `databases` may change at any time between commands.
struct KeyspaceSettings {
  int64_t databases = 16;
  int64_t maxmemory = 0;
  EvictionPolicy maxmemory_policy = EvictionPolicy::kNoEviction;
  int64_t maxmemory_samples = 5;
  int64_t maxmemory_eviction_tenacity = 10;
  int64_t lfu_log_factor = 10;
  int64_t lfu_decay_time = 1;
  int64_t active_expire_effort = 1;
  bool keystats = true;
  bool repl_hot_keys = true;
  bool lazyfree_lazy_eviction = true;
  bool lazyfree_lazy_expire = true;
  bool lazyfree_lazy_server_del = true;
  bool lazyfree_lazy_user_del = true;
  bool lazyfree_lazy_user_flush = true;

  bool adapts() const {
    return maxmemory_policy == EvictionPolicy::kVolatileAdaptive ||
           maxmemory_policy == EvictionPolicy::kAllKeysAdaptive;
  }
  bool counts_frequency() const {
    return maxmemory_policy == EvictionPolicy::kVolatileLfu ||
           maxmemory_policy == EvictionPolicy::kAllKeysLfu || adapts();
  }
  bool counts_only_changes() const {
    return maxmemory_policy == EvictionPolicy::kVolatileLrm ||
           maxmemory_policy == EvictionPolicy::kAllKeysLrm;
  }
  bool evicts_at_random() const {
    return maxmemory_policy == EvictionPolicy::kVolatileRandom ||
           maxmemory_policy == EvictionPolicy::kAllKeysRandom;
  }
  // Whether reading a key makes it less likely to be evicted.
  bool rewards_reads() const {
    return counts_frequency() || maxmemory_policy == EvictionPolicy::kVolatileLru ||
           maxmemory_policy == EvictionPolicy::kAllKeysLru;
  }
  bool evicts_only_timed_keys() const { return maxmemory_policy < EvictionPolicy::kAllKeysLru; }
};

}  // namespace cowbell
