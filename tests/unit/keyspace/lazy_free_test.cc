#include <gtest/gtest.h>

#include "tests/unit/support/large_set.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class LazyFreeTest : public testing::Test, public TestKeyspace {
 protected:
  static constexpr size_t kMegabyte = size_t{1} << 20;

  void add_and_unlink_a_megabyte() {
    database.erase(add_large_set(database, "a", 128, 8000), Freeing::kLazily);
  }

  LazyFree& lazy_free = keyspace.lazy_free();
};

TEST_F(LazyFreeTest, OnlyWhatCostsMoreThan64UnitsIsHandedOver) {
  database.erase(add_large_set(database, "a", 64), Freeing::kLazily);
  database.erase(*set("a", std::string(kMegabyte, 'x')), Freeing::kLazily);
  database.erase(add_large_set(database, "a", 65), Freeing::kNow);
  EXPECT_EQ(heap.used_bytes(), 0U);

  database.erase(add_large_set(database, "a", 65), Freeing::kLazily);
  EXPECT_EQ(database.size(), 0U);
  EXPECT_EQ(lazy_free.pending_objects(), 1U);
  EXPECT_EQ(lazy_free.pending_bytes(), heap.used_bytes());
  EXPECT_FALSE(lazy_free.collect_batch());
  lazy_free.finish();
  EXPECT_EQ(heap.used_bytes(), 0U);
  EXPECT_EQ(lazy_free.pending_bytes(), 0U);
  EXPECT_EQ(lazy_free.freed_objects(), 1U);
}

TEST_F(LazyFreeTest, AnExpiredValueComesBackInSmallBatches) {
  database.set_expiry(add_large_set(database, "a", 10'000), keyspace.now_ms());
  const size_t value_bytes = database.peek("a")->boxed()->bytes();
  advance_ms(1);
  EXPECT_EQ(database.expire_some(), 1U);
  EXPECT_EQ(heap.used_bytes(), value_bytes);
  worker.drain();
  int batches = 0;
  for (; lazy_free.collect_batch(); ++batches) {
    EXPECT_EQ(lazy_free.pending_bytes(), heap.used_bytes());
  }
  EXPECT_EQ(batches, 5);
  EXPECT_EQ(heap.used_bytes(), 0U);
}

TEST_F(LazyFreeTest, ADatabaseGoesWhole) {
  for (int number = 0; number < 5000; ++number) set(std::to_string(number), "value");
  add_large_set(database, "a", 100);
  database.clear(Freeing::kLazily);
  EXPECT_EQ(lazy_free.pending_objects(), 5001U);
  EXPECT_EQ(lazy_free.pending_bytes(), heap.used_bytes());
  lazy_free.finish();
  EXPECT_EQ(heap.used_bytes(), 0U);
}

TEST_F(LazyFreeTest, WhoeverFeedsTheBacklogCollectsIt) {
  for (int round = 0; round < 40; ++round) {
    add_and_unlink_a_megabyte();
    ASSERT_TRUE(worker.run_one());
  }
  EXPECT_LT(heap.peak_bytes(), 4 * kMegabyte);
}

TEST_F(LazyFreeTest, TheBacklogIsBoundedWhenTheThreadGetsNoTime) {
  for (int round = 0; round < 40; ++round) add_and_unlink_a_megabyte();
  EXPECT_GT(lazy_free.pending_objects(), 10U);
  EXPECT_LT(heap.peak_bytes(), 20 * kMegabyte);
}

TEST_F(LazyFreeTest, DeletingMuchAtOnceNeverMakesTheCallerFreeIt) {
  for (int key = 0; key < 40; ++key) add_large_set(database, std::to_string(key), 128, 8000);
  for (int key = 0; key < 40; ++key) {
    database.erase(*database.peek(std::to_string(key)), Freeing::kLazily);
    worker.drain();
  }
  EXPECT_EQ(lazy_free.pending_objects(), 40U);
}

}  // namespace
}  // namespace cowbell
