#pragma once

// What share of reads would miss with more memory, or less.
//
// As in SHARDS (Waldspurger and others), a share of the keys is chosen by hash, and every use of
// those is played against caches that are smaller by the same share. They run the real policy,
// since only LRU's curve can be had from reuse distances. The cache that models the present size
// shows the sample's error, and corrects the others. One more shows what the adaptive policy would
// do.

#include <array>
#include <memory>
#include <optional>

#include "server/features/keystats/model_cache.h"

namespace cowbell {

class Evictor;
class Keyspace;

class MissForecast {
 public:
  static constexpr std::array<double, 4> kScales{0.5, 1, 2, 4};  // Of maxmemory.

  struct Curve {
    std::array<double, kScales.size()> miss_ratios;
    std::optional<double> adaptive_miss_ratio;  // At the present size, under another policy.
    uint64_t reads;                             // That it describes.
    uint64_t one_key_in;
  };

  MissForecast(Keyspace& keyspace, const Evictor& evictor);
  ~MissForecast();

  // What a command's look-ups meant. They are in the keyspace's AccessLog, which this empties.
  enum class Intent : uint8_t { kRead, kWrite, kDelete };
  void follow_command(Intent intent);
  // Several times a second. It runs only while maxmemory is set with a policy that evicts.
  void tick();
  // For when the keyspace's hits and misses are reset too.
  void reset_stats();

  // Empty until enough reads have been seen.
  std::optional<Curve> curve() const;

 private:
  static constexpr size_t kPresent = 1;
  static constexpr size_t kLargest = kScales.size() - 1;
  static constexpr size_t kAdaptive = kScales.size();
  static constexpr size_t kModels = kAdaptive + 1;

  // Recent ones: older counts are halved from time to time.
  struct Counts {
    double reads = 0;
    double misses = 0;
    double sampled_reads = 0;
    std::array<double, kModels> model_misses{};  // Scaled up to all keys.
  };

  void start();
  void count_afresh();
  void configure_models();
  void read(uint64_t hash, bool server_hit, const std::optional<ModelCache::Key>& key);
  void spend(int64_t steps);
  void sample_fewer_keys();
  void each_second();
  void forget_dead_keys();
  void count_real_reads();
  size_t modelled_keys() const;

  Keyspace& keyspace_;
  const Evictor& evictor_;
  int64_t now_ms_ = 0;
  std::vector<std::unique_ptr<ModelCache>> models_;  // None while it is off.
  int64_t limit_ = 0;
  EvictionPolicy policy_ = EvictionPolicy::kNoEviction;
  unsigned shift_ = 0;  // One key in 2^shift is sampled.
  Counts counts_;
  uint64_t hits_seen_ = 0;
  uint64_t misses_seen_ = 0;
  int64_t ticked_ms_ = 0;
  int64_t halved_ms_ = 0;
  int64_t second_began_ms_ = 0;
  int64_t allowance_ = 0;  // Of steps: uses and evictions in the models.
  int64_t steps_this_second_ = 0;
  int calm_seconds_ = 0;
};

}  // namespace cowbell
