// Each container against the standard library's, under seeded changes that take it through every
// encoding, with compactions between them.

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <set>

#include "common/random.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/hash.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/sorted_set.h"

namespace cowbell {
namespace {

class Containers : public testing::Test {
 protected:
  static constexpr int kSteps = 12'000;

  // Numbers at first, so that the compact encodings get their turn, and later any text.
  std::string word(int step) {
    std::string number = std::to_string(random_.below(step / 3 + 8));
    if (step < 200 || random_.below(2) == 0) return number;
    return number + std::string(step > 400 && random_.below(50) == 0 ? 300 : 1, 'x');
  }
  // It grows for two thirds of the steps, and then shrinks.
  bool adds(int step) { return random_.below(10) < (step < kSteps * 2 / 3 ? 7 : 2); }
  static bool is_checkpoint(int step) { return step < 300 ? step % 10 == 0 : step % 1000 == 0; }

  void compact(ValueCell& cell) {
    Boxed* boxed = cell.value().boxed;
    if (boxed == nullptr) return;
    for (size_t chunk = 0; chunk < heap_.space().chunk_count(); ++chunk) {
      if (heap_.space().live_bytes(chunk) != 0) heap_.space().close(chunk);
    }
    heap_.begin_compaction();
    for (uint64_t cursor = boxed->compact(0); cursor != 0;) cursor = boxed->compact(cursor);
    heap_.end_compaction();
    heap_.space().reopen_all();
    EXPECT_EQ(boxed->bytes(), heap_.used_bytes());
  }

  void TearDown() override { EXPECT_EQ(heap_.used_bytes(), 0); }

  Heap heap_;
  Random random_{5};
  EncodingLimits limits_{.list_max_listpack_size = 16};
  ValueContext context_{heap_, random_, limits_, 6};
};

TEST_F(Containers, List) {
  DetachedValue cell(context_, Type::kList);
  ListEditor list(cell);
  std::deque<std::string> model;
  for (int step = 0; step <= kSteps; ++step) {
    const std::string element = word(step);
    const size_t index = random_.below(model.size() + 1);
    const auto place = model.begin() + std::ptrdiff_t(index);
    if (index == model.size() || adds(step)) {
      const size_t at = std::array{size_t{0}, index, model.size()}[random_.below(3)];
      list.insert(at, element);
      model.insert(model.begin() + std::ptrdiff_t(at), element);
    } else if (step % 50 == 0) {
      ASSERT_EQ(list.erase_equal(element, ListEnd::kTail, SIZE_MAX), std::erase(model, element));
    } else if (step % 3 == 0) {
      list.replace(index, *place = element);
    } else {
      ASSERT_EQ(list.view().at(index).text().view(), *place);
      const size_t count = std::min<size_t>(step % 97 == 0 ? 40 : 1, model.size() - index);
      list.erase(index, count);
      model.erase(place, place + std::ptrdiff_t(count));
    }
    if (!is_checkpoint(step)) continue;
    compact(cell);
    std::deque<std::string> held;
    list.view().for_each([&](std::string_view each) { held.emplace_back(each); });
    ASSERT_EQ(held, model) << step;
  }
}

TEST_F(Containers, Set) {
  DetachedValue cell(context_, Type::kSet);
  SetEditor set(cell);
  std::set<std::string> model;
  for (int step = 0; step <= kSteps; ++step) {
    const std::string member = word(step);
    ASSERT_EQ(set.view().contains(member), model.contains(member));
    if (adds(step)) {
      ASSERT_EQ(set.add(member), model.insert(member).second);
    } else {
      ASSERT_EQ(set.erase(member), model.erase(member) == 1);
    }
    if (!is_checkpoint(step)) continue;
    compact(cell);
    std::set<std::string> held;
    set.view().for_each([&](std::string_view each) { held.emplace(each); });
    ASSERT_EQ(held, model) << step;
  }
}

TEST_F(Containers, HashWithTtls) {
  DetachedValue cell(context_, Type::kHash);
  HashEditor hash(cell);
  std::map<std::string, std::pair<std::string, int64_t>> model;
  for (int step = 0; step <= kSteps; ++step) {
    const std::string name = word(step);
    if (adds(step)) {
      const bool is_new = !model.contains(name);
      const auto& [value, expires_at] = model[name] = {
          word(step), step > 500 && step % 4 == 0 ? step + random_.below(3000) : kNoExpiry};
      ASSERT_EQ(hash.set(name, value, expires_at), is_new);
    } else {
      ASSERT_EQ(hash.erase(name), model.erase(name) == 1);
    }
    if (!is_checkpoint(step)) continue;
    const auto is_expired = [&](int64_t expires_at) {
      return expires_at != kNoExpiry && expires_at < step;
    };
    while (is_expired(hash.view().earliest_expiry())) hash.erase_some_expired(step);
    std::erase_if(model, [&](const auto& field) { return is_expired(field.second.second); });
    compact(cell);
    decltype(model) held;
    hash.view().for_each([&](const HashField& field) {
      held[std::string(field.name)] = {std::string(field.value), field.expires_at};
    });
    ASSERT_EQ(held, model) << step;
  }
}

TEST_F(Containers, SortedSet) {
  DetachedValue cell(context_, Type::kSortedSet);
  SortedSetEditor set(cell);
  std::map<std::string, double> model;
  for (int step = 0; step <= kSteps; ++step) {
    const std::string member = word(step);
    if (adds(step)) {
      const double score = double(random_.below(200)) / 4;
      ASSERT_EQ(set.set(member, score), model.insert_or_assign(member, score).second);
    } else {
      ASSERT_EQ(set.erase(member), model.erase(member) == 1);
    }
    if (!is_checkpoint(step)) continue;
    compact(cell);
    std::vector<std::pair<double, std::string>> ordered;
    for (const auto& [name, score] : model) ordered.emplace_back(score, name);
    std::sort(ordered.begin(), ordered.end());
    decltype(ordered) held;
    set.view().for_each(
        [&](const ScoredMember& each) { held.emplace_back(each.score, each.member); });
    ASSERT_EQ(held, ordered) << step;
    for (size_t rank = 0; rank < held.size(); ++rank)
      ASSERT_EQ(set.view().rank(held[rank].second), rank);

    const RankRange doomed{set.view().count_below(10.0, false), set.view().count_below(12.0, true)};
    set.erase(doomed);
    ASSERT_EQ(doomed.size(), std::erase_if(model, [](const auto& each) {
                return each.second >= 10 && each.second <= 12;
              }));
  }
}

TEST_F(Containers, AScanMeetsEveryLastingMemberWhileTheSetGrowsAndShrinks) {
  DetachedValue cell(context_, Type::kSet);
  SetEditor set(cell);
  std::set<std::string> unseen;
  for (int i = 0; i < 2000; ++i) set.add(*unseen.insert("lasting" + std::to_string(i)).first);
  int passing = 0;
  int calls = 0;
  uint64_t cursor = 0;
  do {
    cursor = set.view().scan(cursor,
                             [&](std::string_view member) { unseen.erase(std::string(member)); });
    for (int i = 0; i < 400; ++i) {
      if (calls < 60) set.add(std::to_string(passing++));
      if (calls >= 60 && passing > 0) set.erase(std::to_string(--passing));
    }
    ++calls;
  } while (cursor != 0);
  EXPECT_GT(calls, 120);
  EXPECT_THAT(unseen, testing::IsEmpty());
}

}  // namespace
}  // namespace cowbell
