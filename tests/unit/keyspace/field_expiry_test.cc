// Hashes with field TTLs against a model, while their entries move for every reason that there is.

#include <gtest/gtest.h>

#include <map>

#include "server/store/keyspace/compactor.h"
#include "server/store/types/hash.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

class FieldExpiryTest : public testing::Test, public TestKeyspace {
 protected:
  using Fields = std::map<std::string, std::pair<std::string, int64_t>>;

  std::string any_key() { return std::to_string(random.below(900)); }

  void change_field(const std::string& key) {
    const std::string name = std::to_string(random.below(12));
    const int64_t expiry =
        random.below(4) == 0 ? kNoExpiry : keyspace.now_ms() + int64_t(random.below(3000));
    KeyCell cell(database, key, Type::kHash);
    Fields& fields = model[key];
    if (!fields.contains(name) || random.below(3) == 0) {
      const std::string value(random.below(40) == 0 ? 505 + random.below(14) : random.below(64),
                              'v');
      EXPECT_EQ(HashEditor(cell).set(name, value, expiry), !fields.contains(name));
      fields[name] = {value, expiry};
    } else if (fields.size() > 1 && random.below(4) == 0) {
      EXPECT_TRUE(HashEditor(cell).erase(name));
      fields.erase(name);
    } else {
      HashEditor(cell).set_expiry(name, fields[name].second = expiry);
    }
    database.schedule_field_expiry(cell);
  }

  void change_at_random() {
    const std::string key = any_key();
    Entry* entry = database.peek(key);
    const uint64_t choice = entry == nullptr ? 9 : random.below(40);
    if (choice == 0) {
      set(key, "no longer a hash");
      database.erase(*database.peek(key), Freeing::kNow);
      model.erase(key);
    } else if (const std::string other = any_key(); choice == 1 && other != key) {
      database.move_to(*entry, database, other);
      model[other] = model[key];
      model.erase(key);
    } else if (choice < 6) {
      database.set_expiry(*entry, choice == 2 ? kNoExpiry : keyspace.now_ms() + 1'000'000);
    } else {
      change_field(key);
    }
  }

  void expire() {
    advance_ms(100);
    while (database.field_expiries().earliest_expiry() < keyspace.now_ms()) {
      database.expire_some_fields();
    }
    for (auto& [key, fields] : model) {
      std::erase_if(fields, [&](const auto& field) {
        return field.second.second != kNoExpiry && field.second.second < keyspace.now_ms();
      });
    }
    std::erase_if(model, [](const auto& hash) { return hash.second.empty(); });
  }

  void move_everything() {
    for (size_t chunk = 0; chunk < heap.space().chunk_count(); ++chunk) {
      if (heap.space().live_bytes(chunk) != 0) heap.space().close(chunk);
    }
    Compactor compactor(keyspace);
    compactor.begin_tick(100'000);
    while (compactor.step()) {
    }
    heap.space().reopen_all();
    passes += compactor.passes();
  }

  std::map<std::string, Fields> model;
  uint64_t passes = 0;
};

TEST_F(FieldExpiryTest, ExactlyTheExpiredFieldsGoAndNothingLeaks) {
  for (int round = 0; round < 40; ++round) {
    if (round % 4 == 1) heap.freeze();
    for (int step = 0; step < 1000; ++step) change_at_random();
    if (round % 4 == 2) heap.thaw();
    if (round % 4 == 3) {
      heap.free(heap.allocate(8 * kChunkBytes));  // Waste enough for a compaction to begin.
      move_everything();
    }
    expire();
    ASSERT_EQ(database.size(), model.size());
    for (const auto& [key, fields] : model) {
      Fields held;
      HashView(database.peek(key)->value()).for_each([&](const HashField& field) {
        held[std::string(field.name)] = {std::string(field.value), field.expires_at};
      });
      ASSERT_EQ(held, fields) << round;
    }
  }
  EXPECT_EQ(passes, 10);
  database.clear(Freeing::kLazily);
  EXPECT_EQ(keyspace.lazy_free().pending_bytes(), heap.used_bytes());
  keyspace.lazy_free().finish();
  EXPECT_EQ(heap.used_bytes(), 0);
}

}  // namespace
}  // namespace cowbell
