#include <gtest/gtest.h>
#include <sys/mman.h>

#include <map>

#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class DatabaseTest : public testing::Test, public TestKeyspace {
 protected:
  struct Stored {
    std::string value;
    int64_t expires_at = kNoExpiry;
  };

  // Sizes around each point where the layout changes.
  size_t random_size() {
    return std::array<size_t, 4>{0, 40, 245, kLongestInlineString - 10}[random.below(4)] +
           random.below(20);
  }

  void change_at_random(int step) {
    const std::string key =
        std::string(step % 9 == 0 ? 250 : 0, 'k') + std::to_string(random.below(2000));
    const int64_t expires_at = random.below(2) == 0 ? kNoExpiry : keyspace.now_ms() + step;
    Entry* entry = database.find(key);
    switch (random.below(entry == nullptr ? 2 : 4)) {
      case 0:
        model[key] = {std::string(random_size(), static_cast<char>(step)), expires_at};
        set(key, model[key].value, expires_at);
        break;
      case 1: {
        std::string& value = model[key].value;
        value.resize(value.size() + 1 + random.below(12));
        KeyCell cell(database, key, Type::kString);
        // A long string is changed where it is, at the price of a fault.
        if (value.size() > kLongestInlineString && heap.frozen()) {
          set(key, value, Database::kKeepExpiry);
        } else {
          edit_string(cell, value.size())[0] = value[0] = static_cast<char>(step);
        }
        break;
      }
      case 2: database.set_expiry(*entry, model[key].expires_at = expires_at); break;
      default: database.erase(*entry, Freeing::kNow); model.erase(key);
    }
  }

  void expect_model() {
    ASSERT_EQ(database.size(), model.size());
    for (const auto& [key, stored] : model) {
      const Entry* entry = database.find(key);
      ASSERT_NE(entry, nullptr);
      ASSERT_TRUE(string_of(entry->value()) == stored.value);
      ASSERT_EQ(entry->expires_at(), stored.expires_at);
    }
  }

  std::map<std::string, Stored> model;
};

TEST_F(DatabaseTest, FollowsAModelAndLeaksNothing) {
  for (int step = 0; step < 40000; ++step) change_at_random(step);
  expect_model();
  database.clear(Freeing::kLazily);
  EXPECT_EQ(keyspace.lazy_free().pending_bytes(), heap.used_bytes());
  EXPECT_EQ(keyspace.lazy_free().pending_objects(), model.size());
  keyspace.lazy_free().finish();
  EXPECT_EQ(keyspace.lazy_free().pending_bytes(), 0);
  EXPECT_EQ(heap.used_bytes(), 0);
}

TEST_F(DatabaseTest, WritesNoSharedPageWhileAChildLives) {
  for (int step = 0; step < 10000; ++step) {
    set(std::to_string(step), model[std::to_string(step)].value = std::string(step % 300, 'v'));
  }
  const size_t shared_bytes = heap.space().chunk_count() * kChunkBytes;
  heap.freeze();
  ASSERT_EQ(mprotect(heap.space().base(), shared_bytes, PROT_READ), 0);
  clock.advance_seconds(-5);  // So that a use would change a key's stamp, with nothing expired.
  advance_ms(0);
  for (int step = 0; step < 10000; ++step) change_at_random(step);
  expect_model();
  ASSERT_EQ(mprotect(heap.space().base(), shared_bytes, PROT_READ | PROT_WRITE), 0);
}

TEST_F(DatabaseTest, AKeyLivesThroughItsLastMillisecondAndGoesOnTheNextAccess) {
  set("key", "value", keyspace.now_ms() + 10);
  EXPECT_EQ(database.average_ttl_ms(), 10);
  advance_ms(10);
  EXPECT_NE(database.find("key"), nullptr);
  advance_ms(3);
  keyspace.set_replaying(true);
  EXPECT_NE(database.find("key"), nullptr);
  keyspace.set_replaying(false);
  EXPECT_EQ(database.find("key"), nullptr);
  EXPECT_EQ(keyspace.stats().expired_on_access, 1);
  EXPECT_EQ(keyspace.stats().expiry_lag_ms, 3);
  EXPECT_EQ(heap.used_bytes(), 0);
}

TEST_F(DatabaseTest, AMovedValueIsCountedInItsNewDatabase) {
  const std::string value(100000, 'v');
  keyspace.database(1).put("other", make_string(heap, value));
  database.move_to(*set("key", value, keyspace.now_ms() + 5), keyspace.database(1), "other");
  EXPECT_EQ(keyspace.database(1).find("other")->expires_at(), keyspace.now_ms() + 5);
  keyspace.database(1).clear(Freeing::kLazily);
  EXPECT_EQ(keyspace.lazy_free().pending_bytes(), heap.used_bytes());
}

}  // namespace
}  // namespace cowbell
