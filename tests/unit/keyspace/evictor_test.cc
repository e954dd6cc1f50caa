#include "server/store/keyspace/evictor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <unordered_map>

#include "tests/unit/support/large_set.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

using enum EvictionPolicy;

struct Cache : TestKeyspace {
  static std::string name(char group, size_t number) {
    return group + std::to_string(1'000'000 + number);
  }

  int64_t far_expiry() const { return keyspace.now_ms() + 1'000'000'000; }
  void fill(char group, size_t keys, int64_t expires_at = kNoExpiry) {
    for (size_t number = 0; number < keys; ++number) set(name(group, number), value, expires_at);
  }
  void limit_to(double share) {
    settings.maxmemory = static_cast<int64_t>(double(evictor.counted_bytes()) * share);
  }
  size_t left(char group, size_t keys) const {
    size_t found = 0;
    for (size_t number = 0; number < keys; ++number) {
      found += database.table().find(name(group, number)) != nullptr ? 1 : 0;
    }
    return found;
  }
  // What an application does that caches aside. Returns whether it was a hit.
  bool fetch(const std::string& key) {
    if (database.find(key) != nullptr) return true;
    EXPECT_TRUE(evictor.make_room());
    set(key, value, far_expiry());
    return false;
  }
  uint64_t evicted(EvictionCause cause) const { return evictor.stats().by_cause[size_t(cause)]; }
  bool within_limit() const { return evictor.counted_bytes() <= size_t(settings.maxmemory); }

  const std::string value = std::string(100, 'v');
  Evictor evictor{keyspace, clock};
};

class EvictorTest : public testing::Test, public Cache {};

size_t hot_keys_after_a_scan(EvictionPolicy policy) {
  Cache cache;
  cache.settings.maxmemory_policy = policy;
  cache.fill('c', 1500, cache.far_expiry());
  cache.fill('h', 500, cache.far_expiry());
  cache.limit_to(1);
  for (size_t use = 0; use < 20 * 500; ++use) cache.fetch(Cache::name('h', use % 500));
  for (size_t number = 0; number < 10'000; ++number) {
    cache.advance_ms(5);
    cache.fetch(Cache::name('s', number));
  }
  return cache.left('h', 500);
}

TEST(EvictionPolicyTest, LfuKeepsAHotSetThroughAScanThatDefeatsLru) {
  EXPECT_GE(hot_keys_after_a_scan(kAllKeysLfu), 495U);
  EXPECT_GE(hot_keys_after_a_scan(kVolatileLfu), 495U);
  EXPECT_LE(hot_keys_after_a_scan(kAllKeysLru), 5U);
}

constexpr size_t kCachedKeys = 1000;

std::vector<size_t> zipf_requests() {
  std::vector<double> cumulative(20 * kCachedKeys);
  double sum = 0;
  for (size_t rank = 0; rank < cumulative.size(); ++rank) {
    cumulative[rank] = sum += std::pow(double(rank + 1), -0.9);
  }
  Random random(7);
  std::vector<size_t> requests(30'000);
  for (size_t& request : requests) {
    request = std::lower_bound(cumulative.begin(), cumulative.end(), random.fraction() * sum) -
              cumulative.begin();
  }
  return requests;
}

double hits_of_exact_lru(const std::vector<size_t>& requests) {
  std::list<size_t> by_recency;
  std::unordered_map<size_t, std::list<size_t>::iterator> places;
  double hits = 0;
  for (const size_t key : requests) {
    if (const auto place = places.find(key); place != places.end()) {
      ++hits;
      by_recency.erase(place->second);
    }
    places[key] = by_recency.insert(by_recency.begin(), key);
    if (places.size() > kCachedKeys) {
      places.erase(by_recency.back());
      by_recency.pop_back();
    }
  }
  return hits;
}

double hits_of(EvictionPolicy policy, const std::vector<size_t>& requests) {
  Cache cache;
  cache.settings.maxmemory_policy = policy;
  cache.settings.maxmemory_samples = 10;
  double hits = 0;
  for (const size_t key : requests) {
    cache.advance_ms(20);
    hits += cache.fetch(Cache::name('k', key)) ? 1 : 0;
    if (cache.settings.maxmemory == 0 && cache.database.size() == kCachedKeys) cache.limit_to(1);
  }
  EXPECT_NEAR(cache.database.size(), kCachedKeys, 2);
  return hits;
}

TEST(EvictionPolicyTest, TenSamplesComeWithinThreePercentOfExactLru) {
  const std::vector<size_t> requests = zipf_requests();
  const double exact = hits_of_exact_lru(requests);
  const double sampled = hits_of(kAllKeysLru, requests) / exact;
  RecordProperty("share_of_exact_hits", std::to_string(sampled));
  EXPECT_NEAR(sampled, 1, 0.03);
  // These requests do tell a good choice from a blind one.
  EXPECT_LT(hits_of(kAllKeysRandom, requests) / exact, 0.95);
}

TEST_F(EvictorTest, LruEvictsTheOldestAcrossTheWrapOfItsClock) {
  settings.maxmemory_policy = kAllKeysLru;
  advance_ms(((int64_t{1} << 24) - keyspace.access().lru_clock() - 10) * 1000);
  fill('o', 1000);
  advance_ms(20'000);
  fill('n', 1000);
  limit_to(0.8);
  ASSERT_TRUE(evictor.make_room());
  EXPECT_GE(left('n', 1000), 995U);
  EXPECT_LT(left('o', 1000), 700U);
}

TEST(EvictionPolicyTest, VolatilePoliciesSpareKeysWithoutATtl) {
  for (const EvictionPolicy policy : {kVolatileLru, kVolatileLfu, kVolatileRandom, kVolatileTtl}) {
    SCOPED_TRACE(int(policy));
    Cache cache;
    cache.settings.maxmemory_policy = policy;
    cache.fill('p', 500);
    cache.advance_ms(600'000);
    cache.fill('t', 500, cache.far_expiry());
    cache.limit_to(0.8);
    EXPECT_TRUE(cache.evictor.make_room());
    EXPECT_EQ(cache.evictor.evictable_keys(), cache.left('t', 500));

    cache.limit_to(0.1);
    EXPECT_FALSE(cache.evictor.make_room());
    EXPECT_FALSE(cache.evictor.behind());
    EXPECT_EQ(cache.left('t', 500), 0U);
    EXPECT_EQ(cache.left('p', 500), 500U);
  }
}

TEST_F(EvictorTest, AKeyThatLostItsTtlWhileInThePoolIsSpared) {
  settings.maxmemory_policy = kVolatileLru;
  fill('t', 100, far_expiry());
  limit_to(0.9);
  ASSERT_TRUE(evictor.make_room());
  for (size_t number = 0; number < 100; ++number) {
    if (Entry* entry = database.peek(name('t', number))) database.set_expiry(*entry, kNoExpiry);
  }
  const size_t kept = database.size();
  set("timed", value, far_expiry());
  limit_to(0.5);
  EXPECT_FALSE(evictor.make_room());
  EXPECT_EQ(left('t', 100), kept);
}

TEST_F(EvictorTest, VolatileTtlTakesTheShortestTtls) {
  settings.maxmemory_policy = kVolatileTtl;
  fill('f', 1000, far_expiry());
  advance_ms(5000);
  fill('n', 1000, keyspace.now_ms() + 1000);
  limit_to(0.8);
  ASSERT_TRUE(evictor.make_room());
  EXPECT_GE(left('f', 1000), 995U);
  EXPECT_LT(left('n', 1000), 700U);
}

TEST_F(EvictorTest, RandomIsBlindToAgeAndTakesTheDatabasesInTurn) {
  settings.maxmemory_policy = kAllKeysRandom;
  fill('o', 2000);
  advance_ms(600'000);
  fill('n', 2000);
  Database& other = keyspace.database(9);
  for (size_t number = 0; number < 4000; ++number) {
    other.put(name('k', number), make_string(heap, value));
  }
  limit_to(0.5);
  ASSERT_TRUE(evictor.make_room());
  EXPECT_NEAR(database.size(), other.size(), 1);
  EXPECT_NEAR(left('o', 2000), left('n', 2000), 120);
}

TEST_F(EvictorTest, LruComparesKeysAcrossDatabases) {
  settings.maxmemory_policy = kAllKeysLru;
  Database& other = keyspace.database(9);
  for (size_t number = 0; number < 1000; ++number) {
    other.put(name('k', number), make_string(heap, value));
  }
  advance_ms(10'000);
  fill('n', 1000);
  limit_to(0.6);
  ASSERT_TRUE(evictor.make_room());
  EXPECT_EQ(database.size(), 1000U);
}

TEST_F(EvictorTest, NoEvictionRefusesAndCountsTheTimeOverTheLimit) {
  fill('k', 100, far_expiry());
  limit_to(0.5);
  EXPECT_FALSE(evictor.make_room());
  advance_ms(30);
  EXPECT_FALSE(evictor.make_room());
  EXPECT_EQ(database.size(), 100U);
  EXPECT_EQ(evictor.over_limit_us(), 30'000);

  database.clear(Freeing::kNow);
  ASSERT_TRUE(evictor.has_work());
  EXPECT_TRUE(evictor.make_room());
  advance_ms(30);
  EXPECT_FALSE(evictor.has_work());
  EXPECT_EQ(evictor.over_limit_us(), 0);
  EXPECT_EQ(evictor.stats().over_limit_us, 30'000U);
}

TEST_F(EvictorTest, PastItsTimeBudgetItHandsOverToTheTimer) {
  settings.maxmemory_policy = kAllKeysLru;
  fill('k', 5000);
  limit_to(0.1);
  // The clock is read every 16 keys, so the sixth reading is the first past 500 µs.
  clock.step_on_each_reading(100);
  EXPECT_TRUE(evictor.make_room());
  EXPECT_EQ(evictor.stats().keys(), 6 * 16U);
  ASSERT_TRUE(evictor.behind());

  // Meanwhile a command pays only for the growth since the last one.
  EXPECT_TRUE(evictor.make_room());
  EXPECT_EQ(evictor.stats().keys(), 6 * 16U);
  set(name('n', 0), value);
  EXPECT_TRUE(evictor.make_room());
  EXPECT_EQ(evictor.stats().keys(), 6 * 16U + 1);

  while (evictor.behind()) {
    const uint64_t before = evictor.stats().keys();
    evictor.catch_up();
    ASSERT_LE(evictor.stats().keys() - before, 6 * 16U);
  }
  EXPECT_TRUE(within_limit());
  EXPECT_NEAR(database.size(), 500, 50);
}

TEST_F(EvictorTest, TenacitySetsTheTimeBudget) {
  settings.maxmemory_policy = kAllKeysRandom;
  fill('k', 5000);
  limit_to(0.1);
  clock.step_on_each_reading(100);
  const auto evictions_at = [&](int64_t tenacity) {
    settings.maxmemory_eviction_tenacity = tenacity;
    const uint64_t before = evictor.stats().keys();
    evictor.catch_up();
    return evictor.stats().keys() - before;
  };
  EXPECT_EQ(evictions_at(0), 16U);
  EXPECT_EQ(evictions_at(20), 21 * 16U);
  evictions_at(100);
  EXPECT_TRUE(within_limit());
}

TEST_F(EvictorTest, DueKeysGoBeforeAnyLiveOne) {
  settings.maxmemory_policy = kAllKeysLru;
  fill('l', 10'000, far_expiry());
  advance_ms(60'000);
  limit_to(1.002);
  fill('d', 100, keyspace.now_ms() + 10);
  advance_ms(11);
  ASSERT_FALSE(within_limit());
  EXPECT_TRUE(evictor.make_room());
  EXPECT_TRUE(within_limit());
  EXPECT_EQ(evictor.stats().keys(), 0U);
  EXPECT_EQ(left('l', 10'000), 10'000U);
}

TEST_F(EvictorTest, ATrickleOfDueKeysDoesNotHoldEvictionUp) {
  settings.maxmemory_policy = kAllKeysLru;
  settings.maxmemory_eviction_tenacity = 0;
  fill('l', 1000);
  limit_to(0.5);
  clock.step_on_each_reading(1);
  for (size_t turn = 0; turn < 100; ++turn) {
    set(name('d', turn), value, keyspace.now_ms());
    advance_ms(1);
    evictor.catch_up();
  }
  EXPECT_LT(database.size(), 550U);
}

TEST_F(EvictorTest, AReplicaLeavesDueKeysToItsPrimary) {
  keyspace.set_hides_expired_keys(true);
  fill('d', 100, keyspace.now_ms());
  advance_ms(1);
  limit_to(0.5);
  EXPECT_FALSE(evictor.make_room());
  EXPECT_EQ(database.size(), 100U);
}

TEST_F(EvictorTest, MemoryThatIsBeingFreedInTheBackgroundCountsAsFree) {
  settings.maxmemory_policy = kVolatileLru;
  database.set_expiry(add_large_set(database, "large", 2000), far_expiry());
  advance_ms(10'000);
  settings.maxmemory_samples = 200;
  fill('k', 100, far_expiry());
  limit_to(0.5);
  EXPECT_TRUE(evictor.make_room());
  EXPECT_EQ(worker.waiting(), 1U);
  EXPECT_GT(heap.used_bytes(), size_t(settings.maxmemory));
  EXPECT_EQ(left('k', 100), 100U);
}

TEST_F(EvictorTest, EachEvictionIsChargedToItsCause) {
  settings.maxmemory_policy = kAllKeysLru;
  fill('k', 2000);
  const size_t bytes_per_key = database.peek(name('k', 0))->bytes();
  limit_to(1);
  for (size_t number = 0; number < 300; ++number) fetch(name('n', number));
  evictor.catch_up();
  const uint64_t for_data = evictor.stats().keys();
  EXPECT_NEAR(for_data, 300, 40);

  evictor.set_overhead(200 * bytes_per_key);
  evictor.catch_up();
  const uint64_t for_overhead = evictor.stats().keys() - for_data;
  EXPECT_NEAR(for_overhead, 200, 40);

  const size_t keys_before = database.size();
  const size_t heap_before = heap.used_bytes();
  const uint64_t bytes_before = evictor.stats().bytes;
  limit_to(0.5);
  evictor.catch_up();
  EXPECT_EQ(evicted(EvictionCause::kNewData), for_data);
  EXPECT_EQ(evicted(EvictionCause::kOverhead), for_overhead);
  EXPECT_EQ(evicted(EvictionCause::kLoweredLimit), keys_before - database.size());
  EXPECT_EQ(evictor.stats().bytes - bytes_before, heap_before - heap.used_bytes());
}

TEST_F(EvictorTest, VictimsAreCountedByIdleTime) {
  settings.maxmemory_policy = kAllKeysLru;
  fill('a', 3);
  advance_ms(100'000'000);
  fill('b', 4);
  advance_ms(50'000);
  fill('c', 5);
  advance_ms(10'000);
  settings.maxmemory = 1;
  evictor.catch_up();
  EXPECT_EQ(evictor.stats().by_idle_time, (std::array<uint64_t, 8>{0, 5, 4, 0, 0, 0, 0, 3}));
  EXPECT_EQ(evictor.stats().idle_seconds, 3 * 100'060 + 4 * 60 + 5 * 10U);
}

}  // namespace
}  // namespace cowbell
