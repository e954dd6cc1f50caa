#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "server/commands/support/sorted_set_access.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

enum class RangeBy { kOption, kRank, kScore, kName };

// One end of a range of scores or of names.
class RangeBound {
 public:
  RangeBound(RangeBy by, std::string_view word) : by_(by), exclusive_(word.starts_with('(')) {
    if (by == RangeBy::kRank) {
      index_ = to_integer(word);
    } else if (by == RangeBy::kScore) {
      score_ = to_score(word.substr(exclusive_ ? 1 : 0));
    } else if (exclusive_ || word.starts_with('[')) {
      name_ = word.substr(1);
    } else if (word == "-" || word == "+") {
      is_last_ = word == "+";
    } else {
      refuse("min or max not valid string range item");
    }
  }

  int64_t index() const { return index_; }
  // How many members lie before the range that it starts, or up to the end of the one that it ends.
  size_t rank_in(const SortedSetView& set, bool ends) const {
    if (by_ == RangeBy::kScore) return set.count_below(score_, ends != exclusive_);
    if (name_) return set.count_below(*name_, ends != exclusive_);
    return is_last_ ? set.size() : 0;
  }

 private:
  // More lenient than other numbers, as in Redis: empty text, spaces and overflow all pass.
  static double to_score(std::string_view word) {
    if (const std::optional<double> score = parse_double(word)) return *score;
    const std::string text(word);
    char* end = nullptr;
    const double score = std::strtod(text.c_str(), &end);
    if (*end != '\0' || std::isnan(score)) refuse("min or max is not a float");
    return score;
  }

  RangeBy by_;
  bool exclusive_;
  bool is_last_ = false;
  int64_t index_ = 0;
  double score_ = 0;
  std::optional<std::string_view> name_;
};

class MemberRange {
 public:
  MemberRange(RangeBy by, std::string_view min, std::string_view max)
      : by_(by), min_(by, min), max_(by, max) {}

  RankRange in(const SortedSetView& set) const {
    if (by_ == RangeBy::kRank) return clamp_indexes(min_.index(), max_.index(), set.size());
    return {min_.rank_in(set, false), max_.rank_in(set, true)};
  }

 private:
  RangeBy by_;
  RangeBound min_;
  RangeBound max_;
};

// The arguments of ZRANGE and its kin, from the key at `first` on.
struct RangeQuery {
  RangeQuery(const Call& call, size_t first, RangeBy fixed_by, bool fixed_reverse)
      : by(fixed_by), reverse(fixed_reverse) {
    const bool stores = first == 2;
    for (size_t i = first + 3; i < call.size(); ++i) {
      if (!stores && call.is(i, "withscores")) {
        with_scores = true;
      } else if (call.is(i, "limit") && i + 2 < call.size()) {
        offset = to_integer(call[++i]);
        limit = to_integer(call[++i]);
      } else if (fixed_by == RangeBy::kOption && !reverse && call.is(i, "rev")) {
        reverse = true;
      } else if (by == RangeBy::kOption && (call.is(i, "byscore") || call.is(i, "bylex"))) {
        by = call.is(i, "byscore") ? RangeBy::kScore : RangeBy::kName;
      } else {
        refuse_syntax();
      }
    }
    if (by == RangeBy::kOption) by = RangeBy::kRank;
    if (by == RangeBy::kRank && limit != -1) {
      refuse("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
    }
    if (by == RangeBy::kName && with_scores)
      refuse("syntax error, WITHSCORES not supported in combination with BYLEX");
    const bool max_first = reverse && by != RangeBy::kRank;
    range.emplace(by, call[first + (max_first ? 2 : 1)], call[first + (max_first ? 1 : 2)]);
  }

  RankRange in(const SortedSetView& set) const {
    const RankRange ranks = range->in(set);
    if (by == RangeBy::kRank)
      return reverse ? RankRange{set.size() - ranks.end, set.size() - ranks.first} : ranks;
    // As unsigned numbers, a negative offset skips everything and a negative limit is none.
    const size_t skipped = std::min<size_t>(offset, ranks.size());
    const size_t taken = std::min<size_t>(limit, ranks.size() - skipped);
    const size_t start = reverse ? ranks.end - skipped - taken : ranks.first + skipped;
    return {start, start + taken};
  }

  RangeBy by;
  bool reverse;
  bool with_scores = false;
  int64_t offset = 0;
  int64_t limit = -1;
  std::optional<MemberRange> range;
};

template <RangeBy kBy, bool kReverse = false>
void zset_range(Call& call) {
  const RangeQuery query(call, 1, kBy, kReverse);
  const SortedSetView set = read_sorted_set(call, call[1]);
  const RankRange ranks = query.in(set);
  begin_listing(call.reply(), ranks.size(), query.with_scores);
  set.for_each(ranks, query.reverse ? Direction::kBackward : Direction::kForward,
               [&](const ScoredMember& scored) {
                 reply_listed_member(call.reply(), scored, query.with_scores);
               });
}

void zset_store_range(Call& call) {
  const RangeQuery query(call, 2, RangeBy::kOption, false);
  const SortedSetView set = read_sorted_set(call, call[2]);
  const RankRange ranks = query.in(set);
  DetachedValue result(call.context(), Type::kSortedSet);
  SortedSetEditor copy(result);
  set.for_each(ranks, Direction::kForward,
               [&](const ScoredMember& scored) { copy.set(scored.member, scored.score); });
  store_collection(call, call[1], result, ranks.size(), KeyEvent::kSortedSet, call.name());
}

template <RangeBy kBy>
void zset_count_range(Call& call) {
  const MemberRange range(kBy, call[2], call[3]);
  call.reply().integer(static_cast<int64_t>(range.in(read_sorted_set(call, call[1])).size()));
}

template <RangeBy kBy>
void zset_remove_range(Call& call) {
  const MemberRange range(kBy, call[2], call[3]);
  KeyCell cell = call.open(call[1], Type::kSortedSet);
  SortedSetEditor set(cell);
  const RankRange ranks = range.in(set.view());
  set.erase(ranks);
  if (ranks.size() != 0) sorted_set_shrank(call, cell, call.name(), ranks.size());
  call.reply().integer(static_cast<int64_t>(ranks.size()));
}

}  // namespace

CommandFamily sorted_set_ranges_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"zrange", zset_range<RangeBy::kOption>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of places, scores or names."},
    {"zrevrange", zset_range<RangeBy::kRank, true>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of places, highest first."},
    {"zrangebyscore", zset_range<RangeBy::kScore>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of scores."},
    {"zrevrangebyscore", zset_range<RangeBy::kScore, true>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of scores, highest first."},
    {"zrangebylex", zset_range<RangeBy::kName>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of names."},
    {"zrevrangebylex", zset_range<RangeBy::kName, true>, -4, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the members in a range of names, last first."},
    {"zrangestore", zset_store_range, -5, kWrite | kDenyOom, kAclSortedSet, {key_at(1, kKeyOW | kKeyUpdate), key_at(2, kKeyRO | kKeyAccess)}, "Stores the members in a range of places, scores or names."},
    {"zcount", zset_count_range<RangeBy::kScore>, 4, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Counts the members in a range of scores."},
    {"zlexcount", zset_count_range<RangeBy::kName>, 4, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Counts the members in a range of names."},
    {"zremrangebyrank", zset_remove_range<RangeBy::kRank>, 4, kWrite, kAclSortedSet, {key_at(1, kKeyRW | kKeyDelete)}, "Removes the members in a range of places."},
    {"zremrangebyscore", zset_remove_range<RangeBy::kScore>, 4, kWrite, kAclSortedSet, {key_at(1, kKeyRW | kKeyDelete)}, "Removes the members in a range of scores."},
    {"zremrangebylex", zset_remove_range<RangeBy::kName>, 4, kWrite, kAclSortedSet, {key_at(1, kKeyRW | kKeyDelete)}, "Removes the members in a range of names."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
