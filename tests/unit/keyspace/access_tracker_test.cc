#include <gtest/gtest.h>

#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class AccessTrackerTest : public testing::Test, public TestKeyspace {
 protected:
  static constexpr int64_t kLruTurnSeconds = int64_t{1} << 24;
  static constexpr int64_t kMinuteMs = 60'000;

  void use_lfu() { settings.maxmemory_policy = EvictionPolicy::kAllKeysLfu; }
  int64_t idle(std::string_view key) { return tracker.idle_seconds(database.peek(key)->access()); }
  int frequency(std::string_view key) { return tracker.frequency(database.peek(key)->access()); }
  void use(std::string_view key, int times) {
    while (times-- > 0) database.find(key);
  }
  int frequency_after(int uses) {
    AccessStamp stamp = tracker.for_new_key();
    while (uses-- > 0) stamp = tracker.after_use(stamp);
    return tracker.frequency(stamp);
  }

  AccessTracker& tracker = keyspace.access();
};

TEST_F(AccessTrackerTest, IdlenessRunsFromTheLastUseAndALookIsNotOne) {
  set("a", "1");
  advance_ms(90'000);
  EXPECT_EQ(idle("a"), 90);
  EXPECT_EQ(idle("a"), 90);
  use("a", 1);
  EXPECT_EQ(idle("a"), 0);
}

TEST_F(AccessTrackerTest, IdlenessSurvivesTheWrapOfTheClock) {
  advance_ms((kLruTurnSeconds - tracker.lru_clock() - 10) * 1000);
  set("before", "1");
  advance_ms(25'000);
  ASSERT_EQ(tracker.lru_clock(), 15U);
  set("after", "1");
  advance_ms(5000);
  EXPECT_EQ(idle("before"), 30);
  EXPECT_EQ(idle("after"), 5);

  constexpr int64_t kDay = 86400;
  advance_ms(194 * kDay * 1000);
  EXPECT_EQ(idle("after"), 194 * kDay + 5);
}

TEST_F(AccessTrackerTest, AClockThatIsSetBackDoesNotAgeTheBusiestKeys) {
  set("lru", "1");
  use_lfu();
  settings.lfu_log_factor = 0;
  set("lfu", "1");
  use("lfu", 100);
  advance_ms(-5 * kMinuteMs);
  EXPECT_EQ(idle("lru"), 0);
  EXPECT_EQ(frequency("lru"), 5);
  EXPECT_EQ(frequency("lfu"), 105);
}

TEST_F(AccessTrackerTest, AnIdleTimeTooLongToKeepStaysLong) {
  EXPECT_EQ(tracker.idle_seconds(tracker.for_idle_seconds(1000)), 1000);
  EXPECT_GT(tracker.idle_seconds(tracker.for_idle_seconds(INT64_MAX)), 194 * 86400);
}

// Going from 5 + n to 6 + n takes n * factor + 1 uses on average. At factor 10 that sums to 146
// after 100,000 uses, and to 255 after 311,500, give or take 23,000.
TEST_F(AccessTrackerTest, TheCounterIsLogarithmicAndFullByAMillionUses) {
  use_lfu();
  EXPECT_EQ(frequency_after(0), 5);
  EXPECT_EQ(frequency_after(1), 6);
  EXPECT_NEAR(frequency_after(100), 10, 3);
  EXPECT_NEAR(frequency_after(1000), 19, 6);
  EXPECT_NEAR(frequency_after(100'000), 146, 20);
  EXPECT_LT(frequency_after(200'000), 255);
  EXPECT_EQ(frequency_after(1'000'000), 255);

  settings.lfu_log_factor = 100;
  EXPECT_NEAR(frequency_after(1'000'000), 146, 20);
  settings.lfu_log_factor = 0;
  EXPECT_EQ(frequency_after(100), 105);
}

TEST_F(AccessTrackerTest, TheCounterLosesOneForEachDecayTime) {
  use_lfu();
  settings.lfu_log_factor = 0;
  set("a", "1");
  use("a", 45);
  advance_ms(12 * kMinuteMs);
  EXPECT_EQ(frequency("a"), 38);
  settings.lfu_decay_time = 5;
  EXPECT_EQ(frequency("a"), 48);
  settings.lfu_decay_time = 0;
  EXPECT_EQ(frequency("a"), 50);

  settings.lfu_decay_time = 1;
  use("a", 1);
  EXPECT_EQ(frequency("a"), 39);
  advance_ms(1000 * kMinuteMs);
  EXPECT_EQ(frequency("a"), 0);
}

TEST_F(AccessTrackerTest, DecaySurvivesTheWrapOfTheMinutes) {
  use_lfu();
  constexpr int64_t kTurnMs = kMinuteMs << 16;
  advance_ms(kTurnMs - keyspace.now_ms() % kTurnMs - kMinuteMs);
  set("a", "1");
  advance_ms(3 * kMinuteMs);
  EXPECT_EQ(frequency("a"), 2);
}

TEST_F(AccessTrackerTest, AfterASwitchToLfuOldKeysActAsNewOnes) {
  for (int second = 0; second < 256; ++second) {
    set(std::to_string(second), "1");
    advance_ms(1000);
  }
  use_lfu();
  set("new", "1");
  // They must decay too, or a key that is never used again would outlast every new one.
  for (const int expected : {5, 4, 3}) {
    EXPECT_EQ(frequency("new"), expected);
    for (int second = 0; second < 256; ++second) {
      ASSERT_EQ(frequency(std::to_string(second)), expected);
    }
    advance_ms(kMinuteMs);
  }
}

TEST_F(AccessTrackerTest, AfterASwitchToLruIdlenessIsKnownToTheMinute) {
  use_lfu();
  set("a", "1");
  advance_ms(7 * kMinuteMs);
  settings.maxmemory_policy = EvictionPolicy::kAllKeysLru;
  EXPECT_EQ(idle("a"), 7 * 60);
}

}  // namespace
}  // namespace cowbell
