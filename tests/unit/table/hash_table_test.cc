#include "server/store/table/hash_table.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/random.h"
#include "server/store/memory/heap_account.h"

namespace cowbell {
namespace {

struct Item {
  std::string name;
  int64_t due_at = kNoExpiry;
  bool present = false;
  int visits = 0;

  std::string_view key() const { return name; }
  int64_t expires_at() const { return due_at; }
};

class HashTableTest : public testing::Test {
 protected:
  HashTableTest() {
    for (size_t i = 0; i < items.size(); ++i) items[i].name = std::to_string(i);
  }

  void insert(Item& item) {
    table.insert(account, table.hash(item.name), &item, item.due_at);
    item.present = true;
  }
  void erase(Item& item) {
    table.erase(account, table.hash(item.name), &item);
    item.present = false;
  }
  static void count_visit(void* item) { ++static_cast<Item*>(item)->visits; }

  Heap heap;
  HeapAccount account{heap};
  Random random{1};
  TableOf<Item> table{7};
  std::vector<Item> items{20000};
};

TEST_F(HashTableTest, FollowsAModelAsItGrowsAndShrinks) {
  size_t size = 0;
  for (const uint64_t insert_percent : {95, 50, 3, 70, 0}) {
    for (int step = 0; step < 50000; ++step) {
      if (step == 10000) heap.freeze();
      if (step == 20000) heap.thaw();
      Item& item = items[random.below(items.size())];
      ASSERT_EQ(table.find(item.name), item.present ? &item : nullptr);
      if (item.present == (random.below(100) < insert_percent)) continue;
      size += item.present ? -1 : 1;
      item.present ? erase(item) : insert(item);
    }
    ASSERT_EQ(table.size(), size);
    EXPECT_EQ(table.bytes(), heap.used_bytes());
    EXPECT_LT(table.bytes(), 32 * size);
    table.for_each([](void* item) { count_visit(item); });
    for (Item& item : items) ASSERT_EQ(std::exchange(item.visits, 0), item.present ? 1 : 0);
  }
  for (Item& item : items) {
    if (item.present) erase(item);
  }
  EXPECT_EQ(heap.used_bytes(), 0);
}

TEST_F(HashTableTest, ScanVisitsLastingItemsOnceThroughResizes) {
  const size_t lasting = 300;
  for (size_t i = 0; i < lasting; ++i) insert(items[i]);
  uint64_t cursor = 0;
  size_t steps = 0;
  do {
    cursor = table.scan(cursor, [](void* item) { count_visit(item); });
    if (++steps % 40 != 0) continue;
    for (size_t i = lasting; i < 8000; ++i) items[i].present ? erase(items[i]) : insert(items[i]);
  } while (cursor != 0);
  ASSERT_GT(steps, 80);
  for (size_t i = 0; i < lasting; ++i) ASSERT_EQ(items[i].visits, 1);
}

TEST_F(HashTableTest, PicksFairlyWhileSegmentsDifferInDepth) {
  const size_t size = 4 * 448;  // About half of the segments have split.
  for (size_t i = 0; i < size; ++i) insert(items[i]);
  const int mean = 200;
  for (size_t i = 0; i < size * mean; ++i) count_visit(table.pick(random));
  double chi_square = 0;
  for (size_t i = 0; i < size; ++i)
    chi_square += (items[i].visits - mean) * (items[i].visits - mean);
  EXPECT_NEAR(chi_square / mean / size, 1, 0.15);
}

TEST_F(HashTableTest, FindsTheFewTimedItems) {
  items[5].due_at = items[6].due_at = 100;
  for (Item& item : items) insert(item);
  for (int i = 0; i < 40; ++i) count_visit(table.pick(random, HashTable::Among::kTimed));
  EXPECT_EQ(items[5].visits + items[6].visits, 40);
  EXPECT_GT(std::min(items[5].visits, items[6].visits), 8);
  table.sample(random, HashTable::Among::kTimed, 5, [](void* item) { count_visit(item); });
  EXPECT_EQ(items[5].visits + items[6].visits, 42);
}

TEST_F(HashTableTest, ReachesEachOfAFewTimedItemsThroughResizes) {
  items.resize(60'000);
  std::vector<Item*> timed;
  for (size_t i = 0; i < items.size(); ++i) {
    items[i].name = std::to_string(i);
    if (i % 1000 == 0) timed.emplace_back(&items[i])->due_at = 100;
  }
  const auto expect_each_once = [&] {
    table.sample(random, HashTable::Among::kTimed, 1000, [](void* item) { count_visit(item); });
    for (Item* item : timed) ASSERT_EQ(std::exchange(item->visits, 0), item->present ? 1 : 0);
  };
  for (size_t i = 0; i < items.size(); ++i) {
    insert(items[i]);
    if (i % 500 == 0) expect_each_once();
  }
  heap.freeze();
  for (size_t i = 0; i < items.size(); ++i) {
    if (i % 3000 != 0) erase(items[i]);
    if (i % 500 == 0) expect_each_once();
  }
}

TEST_F(HashTableTest, SweepYieldsExactlyWhatIsDue) {
  for (Item& item : items) {
    if (random.below(3) != 0) item.due_at = static_cast<int64_t>(random.below(1000));
    insert(item);
  }
  for (int64_t now = 1; now <= 1100; now += 99) {
    const auto is_expired = [now](const Item& item) {
      return item.present && item.due_at != kNoExpiry && item.due_at < now;
    };
    EXPECT_EQ(table.estimate_expired(now), std::count_if(items.begin(), items.end(), is_expired));
    while (table.earliest_expiry() < now) {
      std::vector<void*> expired;
      table.sweep(account, now, expired);
      for (void* item : expired) {
        ASSERT_TRUE(is_expired(*static_cast<Item*>(item)));
        erase(*static_cast<Item*>(item));
      }
    }
    ASSERT_TRUE(std::none_of(items.begin(), items.end(), is_expired));
  }
  EXPECT_EQ(table.timed_size(), 0);
}

TEST_F(HashTableTest, AReservedTableHoldsItsItemsWithoutGrowing) {
  table.reserve(account, items.size());
  const size_t reserved = table.bytes();
  for (Item& item : items) insert(item);
  EXPECT_EQ(table.bytes(), reserved);
}

}  // namespace
}  // namespace cowbell
