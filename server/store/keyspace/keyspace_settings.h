#pragma once

#include <cstdint>

namespace cowbell {

enum class EvictionPolicy : uint8_t {
  kVolatileLru,
  kVolatileLfu,
  kVolatileRandom,
  kVolatileTtl,
  kAllKeysLru,
  kAllKeysLfu,
  kAllKeysRandom,
  kNoEviction,
};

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
  bool lazyfree_lazy_eviction = true;
  bool lazyfree_lazy_expire = true;
  bool lazyfree_lazy_server_del = true;
  bool lazyfree_lazy_user_del = true;
  bool lazyfree_lazy_user_flush = true;

  bool counts_frequency() const {
    return maxmemory_policy == EvictionPolicy::kVolatileLfu ||
           maxmemory_policy == EvictionPolicy::kAllKeysLfu;
  }
  bool evicts_only_timed_keys() const { return maxmemory_policy <= EvictionPolicy::kVolatileTtl; }
};

}  // namespace cowbell
