#include "server/store/keyspace/expirer.h"

#include <gtest/gtest.h>

#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class ExpirerTest : public testing::Test, public TestKeyspace {
 protected:
  static constexpr int64_t kTickUs = 100'000;

  void fill(const std::string& prefix, int keys, int64_t life_ms) {
    for (int number = 0; number < keys; ++number) {
      set(prefix + std::to_string(number), "v", keyspace.now_ms() + life_ms);
    }
  }
  // Returns how many steps it took.
  int tick(int64_t us_per_step = 0) {
    expirer.begin_tick(kTickUs);
    int steps = 0;
    for (; expirer.step(); ++steps) expirer.charge(us_per_step);
    return steps;
  }

  Expirer expirer{keyspace};
  const KeyspaceStats& stats = keyspace.stats();
};

TEST_F(ExpirerTest, AKeyLivesThroughItsLastMillisecond) {
  fill("k", 2, 10);
  advance_ms(10);
  tick();
  EXPECT_NE(database.find("k0"), nullptr);
  advance_ms(1);
  EXPECT_EQ(database.find("k0"), nullptr);
  advance_ms(4);
  tick();
  EXPECT_EQ(database.size(), 0U);
  EXPECT_EQ(stats.expired_on_access, 1U);
  EXPECT_EQ(stats.expired_by_sweep, 1U);
  EXPECT_EQ(stats.expiry_lag_ms, 1 + 5U);
}

TEST_F(ExpirerTest, AFewDueKeysAmongManyAreFoundInAStepEach) {
  fill("long", 30'000, 1'000'000);
  fill("short", 5, 10);
  EXPECT_EQ(tick(), 0);
  advance_ms(11);
  EXPECT_EQ(expirer.estimate_overdue_keys(), 5U);
  EXPECT_LE(tick(), 5 + 2);  // And two to learn that there are no more.
  EXPECT_EQ(database.size(), 30'000U);
  EXPECT_EQ(expirer.estimate_overdue_keys(), 0U);
}

TEST_F(ExpirerTest, ATickStopsAtItsShareOfTimeAndTheNextGoesOn) {
  fill("k", 30'000, 10);
  advance_ms(11);
  EXPECT_NEAR(expirer.estimate_overdue_keys(), 30'000, 6000);
  EXPECT_EQ(tick(1000), 25);
  settings.active_expire_effort = 10;
  EXPECT_EQ(tick(1000), 43);
  EXPECT_EQ(expirer.stats().ticks_out_of_time, 2U);
  EXPECT_EQ(expirer.stats().busy_us, 68'000U);
  EXPECT_GT(database.size(), 0U);
  tick();
  EXPECT_EQ(database.size(), 0U);
}

// Expiry times are set, moved and removed while the tables grow and shrink under a half-done sweep.
TEST_F(ExpirerTest, NoDueKeyEscapesAWholeTick) {
  for (int round = 0; round < 60; ++round) {
    for (int change = 0; change < (round % 20 < 10 ? 1500 : 100); ++change) {
      Database& chosen = keyspace.database(random.below(8) == 0 ? 15 : 0);
      const int64_t life_ms = int64_t(random.below(1000));
      chosen.put(std::to_string(random.below(20'000)), make_string(heap, "v"),
                 life_ms < 20 ? kNoExpiry : keyspace.now_ms() + life_ms);
    }
    advance_ms(100);
    tick(10'000);
    if (round % 3 != 0) continue;
    tick();
    for (const int number : {0, 15}) {
      keyspace.database(number).table().for_each(
          [&](void* item) { ASSERT_FALSE(keyspace.is_expired(*static_cast<Entry*>(item))); });
    }
  }
  EXPECT_GT(stats.expired_by_sweep, 10'000U);
}

}  // namespace
}  // namespace cowbell
