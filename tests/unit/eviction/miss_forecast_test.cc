#include "server/features/keystats/miss_forecast.h"

#include <gtest/gtest.h>

#include "tests/unit/eviction/test_cache.h"

namespace cowbell {
namespace {

using enum EvictionPolicy;
using Intent = MissForecast::Intent;

struct ForecastCache : TestCache {
  using TestCache::TestCache;

  void request(size_t key) {
    advance_ms(20);
    if (requests++ % 20 == 0) forecast.tick();
    const bool hit = database.find(name(key)) != nullptr;
    ++(hit ? keyspace.stats().hits : keyspace.stats().misses);
    forecast.follow_command(Intent::kRead);
    if (hit) return;
    write(key);
    forecast.follow_command(Intent::kWrite);
  }
  MissForecast::Curve curve_after(const std::vector<size_t>& keys) {
    for (const size_t key : keys) request(key);
    return forecast.curve().value();
  }

  size_t requests = 0;
  MissForecast forecast{keyspace, evictor};
};

void expect_true_forecast(EvictionPolicy policy, int64_t keys,
                          const std::vector<size_t>& requests) {
  const MissForecast::Curve curve = ForecastCache(policy, keys).curve_after(requests);
  for (size_t index = 0; index < MissForecast::kScales.size(); ++index) {
    TestCache real(policy, int64_t(double(keys) * MissForecast::kScales[index]));
    EXPECT_NEAR(curve.miss_ratios[index], real.miss_ratio(requests), 0.03) << index;
  }
}

TEST(MissForecastTest, MatchesRealCachesOfEachSize) {
  expect_true_forecast(kAllKeysLru, 300, skewed_requests(12'000, 20'000));
  expect_true_forecast(kAllKeysLfu, 300, skewed_requests(12'000, 20'000));
}

TEST(MissForecastTest, FollowsThePolicyWhereLruWouldGainNothing) {
  expect_true_forecast(kAllKeysAdaptive, 200, looping_requests(15'000, 700));
}

TEST(MissForecastTest, SamplesFewerKeysOfALargeCacheAndStaysTrue) {
  const std::vector<size_t> requests = skewed_requests(40'000, 2'000'000);
  const MissForecast::Curve curve = ForecastCache(kAllKeysLru, 4000).curve_after(requests);
  EXPECT_GT(curve.one_key_in, 1U);
  EXPECT_NEAR(curve.miss_ratios[2], TestCache(kAllKeysLru, 8000).miss_ratio(requests), 0.03);
}

TEST(MissForecastTest, TellsWhatTheAdaptivePolicyWouldMiss) {
  const std::vector<size_t> requests = looping_requests(12'000, 600);
  EXPECT_NEAR(ForecastCache(kAllKeysLru, 300).curve_after(requests).adaptive_miss_ratio.value(),
              TestCache(kAllKeysAdaptive, 300).miss_ratio(requests), 0.05);
}

TEST(MissForecastTest, MoreMemoryDoesNotBringBackKeysThatExpiredOrWereFlushed) {
  ForecastCache expiring(kAllKeysLru, 300);
  ForecastCache flushed(kAllKeysLru, 300);
  for (size_t at = 0; at < 3000; ++at) {
    expiring.expiry = expiring.keyspace.now_ms() + 8000;
    expiring.request(at % 500);
    if (at % 300 == 0) flushed.database.clear(Freeing::kNow);
    flushed.request(at % 500);
  }
  EXPECT_GT(expiring.forecast.curve()->miss_ratios[3], 0.97);
  EXPECT_GT(flushed.forecast.curve()->miss_ratios[3], 0.97);
}

TEST(MissForecastTest, IsAbsentWithoutALimitOrEnoughReads) {
  ForecastCache cache(kAllKeysLru, 300);
  for (size_t key = 0; key < 100; ++key) cache.request(key);
  EXPECT_FALSE(cache.forecast.curve());
  cache.curve_after(looping_requests(1000, 100));
  cache.settings.maxmemory = 0;
  cache.forecast.tick();
  EXPECT_FALSE(cache.forecast.curve());
}

}  // namespace
}  // namespace cowbell
