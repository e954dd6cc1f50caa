#include <gtest/gtest.h>

#include "server/store/keyspace/compactor.h"
#include "server/store/keyspace/evictor.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class AccessStampsTest : public testing::Test, public TestKeyspace {
 protected:
  static constexpr int kKeys = 2000;

  void fill() {
    for (int key = 0; key < kKeys; ++key) set(std::to_string(key), std::string(100, 'v'));
    advance_ms(10'000);
  }
  void read_even_keys() {
    for (int key = 0; key < kKeys; key += 2) database.find(std::to_string(key));
  }
  int even_keys_after_evicting_a_quarter() {
    Evictor evictor(keyspace, clock);
    settings.maxmemory_samples = 10;
    settings.maxmemory = static_cast<int64_t>(heap.used_bytes() / 4 * 3);
    EXPECT_TRUE(evictor.make_room());
    int left = 0;
    for (int key = 0; key < kKeys; key += 2) left += database.peek(std::to_string(key)) ? 1 : 0;
    return left;
  }
  void tidy() {
    Compactor compactor(keyspace);
    compactor.begin_tick(100'000);
    while (compactor.step()) {
    }
  }
  int64_t idle(std::string_view key) {
    return keyspace.access().idle_seconds(keyspace.stamps().of(*database.peek(key)));
  }
};

TEST_F(AccessStampsTest, ReadsDuringASaveCountForLru) {
  settings.maxmemory_policy = EvictionPolicy::kAllKeysLru;
  fill();
  heap.freeze();
  read_even_keys();
  EXPECT_GE(even_keys_after_evicting_a_quarter(), kKeys / 2 - 5);
}

TEST_F(AccessStampsTest, ReadsDuringASaveCountForLfuAfterIt) {
  settings.maxmemory_policy = EvictionPolicy::kAllKeysLfu;
  fill();
  heap.freeze();
  read_even_keys();
  heap.thaw();
  EXPECT_GE(even_keys_after_evicting_a_quarter(), kKeys / 2 - 5);
}

TEST_F(AccessStampsTest, TheyCostNoUsedMemoryAndGoHomeAfterTheSave) {
  fill();
  const size_t used = heap.used_bytes();
  heap.freeze();
  read_even_keys();
  tidy();
  EXPECT_EQ(heap.used_bytes(), used);
  EXPECT_EQ(keyspace.access().idle_seconds(database.peek("0")->access()), 10);

  heap.thaw();
  tidy();
  for (int key = 0; key < kKeys; ++key) {
    const Entry* entry = database.peek(std::to_string(key));
    ASSERT_EQ(heap.note(entry), 0);
    ASSERT_EQ(keyspace.access().idle_seconds(entry->access()), key % 2 == 0 ? 0 : 10);
  }
  database.clear(Freeing::kNow);
  heap.space().release_empty_chunks(SIZE_MAX);
  EXPECT_EQ(heap.resident_bytes(), 0);
}

TEST_F(AccessStampsTest, NoneIsWrittenToAnEntryThatTheBackgroundThreadIsReading) {
  fill();
  heap.freeze();
  read_even_keys();
  heap.thaw();
  const Entry* flushed = database.peek("0");
  const AccessStamp before = flushed->access();
  database.clear(Freeing::kLazily);
  ASSERT_NE(keyspace.lazy_free().pending_objects(), 0);
  tidy();
  EXPECT_EQ(flushed->access(), before);

  keyspace.lazy_free().finish();
  heap.space().release_empty_chunks(SIZE_MAX);
  EXPECT_EQ(heap.resident_bytes(), 0);
}

TEST_F(AccessStampsTest, AStampFollowsItsKeyAndNoOther) {
  fill();
  heap.freeze();
  read_even_keys();
  advance_ms(3000);
  database.set_expiry(*database.peek("0"), keyspace.now_ms() + 100'000);
  database.move_to(*database.peek("2"), database, "renamed");
  const Entry* freed = database.peek("4");
  database.erase(*database.peek("4"), Freeing::kNow);
  heap.thaw();
  EXPECT_EQ(heap.note(freed), 0);
  set("6", std::string(100, 'w'));
  EXPECT_EQ(idle("0"), 3);
  EXPECT_EQ(idle("renamed"), 3);
  EXPECT_EQ(idle("6"), 0);
}

}  // namespace
}  // namespace cowbell
