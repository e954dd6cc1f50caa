#include "server/store/keyspace/adaptive/adaptive_policy.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/eviction/test_cache.h"

namespace cowbell {
namespace {

using enum EvictionPolicy;

double misses_under(EvictionPolicy policy, const std::vector<size_t>& requests) {
  return TestCache(policy, 300).miss_ratio(requests);
}

TEST(AdaptivePolicyTest, KeepsAHotSetThroughAScan) {
  TestCache cache(kAllKeysAdaptive, 1000);
  cache.miss_ratio(looping_requests(3000, 300));
  for (size_t key = 1000; key < 6000; ++key) cache.fetch(key);
  EXPECT_LT(cache.miss_ratio(looping_requests(300, 300)), 0.03);
}

TEST(AdaptivePolicyTest, KeepsPartOfALoopThatIsTooLongForLru) {
  const std::vector<size_t> requests = looping_requests(20'000, 600);
  EXPECT_GT(misses_under(kAllKeysLru, requests), 0.9);
  EXPECT_LT(misses_under(kAllKeysAdaptive, requests), 0.65);
}

TEST(AdaptivePolicyTest, GoesByFrequencyWhenPopularityIsSteady) {
  const std::vector<size_t> requests = skewed_requests(30'000, 30'000);
  EXPECT_LT(misses_under(kAllKeysAdaptive, requests), 0.92 * misses_under(kAllKeysLru, requests));
}

TEST(AdaptivePolicyTest, GoesByRecencyWhenKeysAreBusyOnlyForAWhile) {
  Random random(3);
  std::vector<size_t> requests;
  for (size_t at = 0; at < 30'000; ++at) requests.push_back(at / 8 + random.below(150));
  const double adaptive = misses_under(kAllKeysAdaptive, requests);
  EXPECT_LT(adaptive, 1.1 * misses_under(kAllKeysLru, requests));
  EXPECT_LT(adaptive, 0.7 * misses_under(kAllKeysLfu, requests));
}

TEST(AdaptivePolicyTest, AVictimThatComesBackHasItsHistory) {
  TestCache cache(kAllKeysAdaptive, 500);
  size_t next = 0;
  while (next < 3000) cache.fetch(next++);
  int remembered = 0;
  int returned = 0;
  for (size_t key = 2600; key < 3000; ++key) {
    if (cache.fetch(key)) continue;
    ++returned;
    const AccessStamp stamp = cache.database.peek(TestCache::name(key))->access();
    remembered += cache.keyspace.access().frequency(stamp) > kNewKeyFrequency ? 1 : 0;
  }
  EXPECT_GT(returned, 20);
  EXPECT_GT(remembered, returned * 8 / 10);
}

TEST(AdaptivePolicyTest, AKeyCanBeReadBackRightAfterItIsWritten) {
  TestCache cache(kAllKeysAdaptive, 500);
  for (size_t key = 2; key < 10'000; ++key) {
    cache.write(key);
    ASSERT_TRUE(key < 4 || cache.holds(key - 2)) << key;
  }
}

TEST(AdaptivePolicyTest, TheVolatilePolicySparesKeysWithoutAnExpiry) {
  TestCache cache(kVolatileAdaptive, 500);
  for (size_t key = 0; key < 200; ++key) cache.write(key);
  cache.expiry = INT64_MAX / 2;
  for (size_t key = 200; key < 5000; ++key) {
    cache.write(key);
    if (key % 100 == 0) cache.database.set_expiry(*cache.database.peek(cache.name(key)), -1);
  }
  for (size_t key = 0; key < 5000; key += key < 200 ? 1 : 100) EXPECT_TRUE(cache.holds(key)) << key;
  EXPECT_GT(cache.evictor.stats().keys(), 4000U);
}

TEST(AdaptivePolicyTest, ItsTablesCountAgainstTheLimitAndGoWithThePolicy) {
  TestCache cache(kAllKeysAdaptive, 2000);
  for (size_t key = 0; key < 4000; ++key) cache.write(key);
  cache.evictor.make_room();
  const size_t tables = cache.keyspace.access().policy_bytes();
  EXPECT_GT(tables, size_t(cache.settings.maxmemory) / 50);
  EXPECT_LT(tables, size_t(cache.settings.maxmemory) / 25);
  EXPECT_LE(cache.heap.used_bytes() + tables, size_t(cache.settings.maxmemory));
  cache.settings.maxmemory_policy = kAllKeysLru;
  cache.advance_ms(1);
  EXPECT_EQ(cache.evictor.counted_bytes(), cache.heap.used_bytes());
}

TEST(AdaptivePolicyTest, ReadsDuringASaveCountButLeaveSharedKeysAlone) {
  TestCache cache(kAllKeysAdaptive, 1000);
  for (size_t key = 0; key < 500; ++key) cache.write(key);
  const Entry* entry = cache.database.peek(TestCache::name(7));
  const AccessStamp before = entry->access();
  cache.heap.freeze();
  cache.miss_ratio(looping_requests(2000, 500));
  EXPECT_EQ(entry->access(), before);
  EXPECT_GT(cache.keyspace.access().frequency(cache.keyspace.stamps().of(*entry)), 6);
  cache.heap.thaw();
}

TEST(AdaptivePolicyTest, AChildDoesNotShareItsTables) {
  UnsharedArray<int> table;
  table.reset(1000);
  table[0] = 1;
  const pid_t child = fork();
  if (child == 0) _exit(msync(&table[0], sizeof(int), MS_ASYNC) == 0 ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(AdaptivePolicyTest, KeysKeepTheirStandingThroughASwitch) {
  for (const EvictionPolicy before : {kAllKeysLru, kAllKeysLfu}) {
    TestCache cache(before, 2000);
    cache.miss_ratio(looping_requests(1900, 1900));
    cache.miss_ratio(looping_requests(3000, 300));
    cache.settings.maxmemory_policy = kAllKeysAdaptive;
    cache.settings.maxmemory /= 2;
    cache.advance_ms(1);
    cache.evictor.make_room();
    EXPECT_LT(cache.miss_ratio(looping_requests(300, 300)), 0.02);
  }
}

TEST(AccessClockTest, TellsTheAgeOfAStampWhateverThePaceOfTheTicks) {
  int64_t now_ms = FakeClock::kStartUnixMs;
  AccessClock clock(now_ms);
  Random random(5);
  std::vector<std::pair<uint32_t, int64_t>> stamps;
  for (int spell = 0; spell < 40; ++spell) {
    const auto step_ms = int64_t(1 + random.below(spell % 2 == 0 ? 20 : 2000));
    for (int tick = 0; tick < 500; ++tick) {
      if (tick % 100 == 0) stamps.emplace_back(clock.now(), now_ms);
      now_ms += step_ms;
      clock.add_tick();
    }
  }
  for (const auto& [stamp, ms] : stamps) {
    const double age = double(now_ms - ms) / 1000;
    EXPECT_NEAR(double(clock.seconds_since(stamp)), age, 3 + age / 20);
  }
}

}  // namespace
}  // namespace cowbell
