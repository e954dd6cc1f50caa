// Unions, intersections and differences of sorted sets, which take plain sets too.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "server/commands/support/sorted_set_access.h"
#include "server/core/command.h"
#include "server/store/types/set.h"

namespace cowbell {
namespace {

enum class ZsetOperation { kUnion, kIntersection, kDifference, kIntersectionSize };
enum class ScoreAggregate { kSum, kMin, kMax, kCount };

// A set's members all have the score 1.
struct ScoredSource {
  bool is_set() const { return value.type == Type::kSet; }
  size_t size() const { return is_set() ? SetView(value).size() : SortedSetView(value).size(); }
  std::optional<double> score(std::string_view member) const {
    if (!is_set()) return SortedSetView(value).score(member);
    return SetView(value).contains(member) ? std::optional(1.0) : std::nullopt;
  }
  void for_each(SortedSetView::Visitor visit) const {
    if (!is_set()) return SortedSetView(value).for_each(visit);
    SetView(value).for_each([&](std::string_view member) { visit({member, 1}); });
  }
  uint64_t scan(uint64_t cursor, SetView::Visitor visit) const {
    if (is_set()) return SetView(value).scan(cursor, visit);
    return SortedSetView(value).scan(cursor,
                                     [&](const ScoredMember& scored) { visit(scored.member); });
  }

  Value value;
  double weight = 1;
};

double nan_as_zero(double score) { return std::isnan(score) ? 0 : score; }

class ZsetAlgebra {
 public:
  using Scores = std::unordered_map<std::string, double>;

  // `first` is the word that holds the number of keys.
  ZsetAlgebra(const Call& call, ZsetOperation operation, size_t first) : operation_(operation) {
    const int64_t keys = to_integer(call[first]);
    if (keys < 1)
      refuse(fmt::format("at least 1 input key is needed for '{}' command", call.name()));
    if (static_cast<size_t>(keys) >= call.size() - first) refuse_syntax();
    for (const std::string_view key : call.words().subspan(first + 1, keys)) {
      const Entry* entry = call.read(key);
      sources_.push_back({entry != nullptr ? entry->value() : Value{Type::kSortedSet}});
      if (!sources_.back().is_set() && sources_.back().value.type != Type::kSortedSet)
        refuse_wrong_type();
    }
    read_options(call, first + 1 + keys, first == 2);
    // This order also decides how sums are rounded.
    if (operation != ZsetOperation::kDifference) {
      std::stable_sort(sources_.begin(), sources_.end(),
                       [](const ScoredSource& left, const ScoredSource& right) {
                         return left.size() < right.size();
                       });
    }
  }

  bool with_scores() const { return with_scores_; }

  Scores compute() const {
    if (operation_ == ZsetOperation::kUnion) return unite();
    return operation_ == ZsetOperation::kDifference ? subtract() : intersect();
  }

  int64_t count_common() const {
    const int64_t limit = limit_ == 0 ? INT64_MAX : limit_;
    int64_t common = 0;
    uint64_t cursor = 0;
    do {
      cursor = sources_[0].scan(cursor, [&](std::string_view member) {
        common += std::all_of(others().begin(), others().end(), [&](const ScoredSource& source) {
          return source.score(member).has_value();
        });
      });
    } while (cursor != 0 && common < limit);
    return std::min(common, limit);
  }

 private:
  void read_options(const Call& call, size_t first, bool stores) {
    const bool counts = operation_ == ZsetOperation::kIntersectionSize;
    const bool weighs = !counts && operation_ != ZsetOperation::kDifference;
    for (size_t i = first; i < call.size(); ++i) {
      const size_t following = call.size() - i - 1;
      if (weighs && following >= sources_.size() && call.is(i, "weights")) {
        for (ScoredSource& source : sources_)
          source.weight = to_double(call[++i], "weight value is not a float");
      } else if (weighs && following > 0 && call.is(i, "aggregate")) {
        ++i;
        if (!call.is(i, "sum") && !call.is(i, "min") && !call.is(i, "max") && !call.is(i, "count"))
          refuse_syntax();
        aggregate_ = call.is(i, "sum")   ? ScoreAggregate::kSum
                     : call.is(i, "min") ? ScoreAggregate::kMin
                     : call.is(i, "max") ? ScoreAggregate::kMax
                                         : ScoreAggregate::kCount;
      } else if (!stores && !counts && call.is(i, "withscores")) {
        with_scores_ = true;
      } else if (counts && following > 0 && call.is(i, "limit")) {
        limit_ = to_non_negative(call[++i], "LIMIT can't be negative");
      } else {
        refuse_syntax();
      }
    }
  }

  std::span<const ScoredSource> others() const { return std::span(sources_).subspan(1); }

  double weighted(const ScoredSource& source, double score) const {
    return aggregate_ == ScoreAggregate::kCount ? source.weight : score * source.weight;
  }

  double aggregated(double total, double score) const {
    if (aggregate_ == ScoreAggregate::kSum || aggregate_ == ScoreAggregate::kCount)
      return nan_as_zero(total + score);
    return aggregate_ == ScoreAggregate::kMin ? std::min(total, score) : std::max(total, score);
  }

  Scores unite() const {
    Scores scores(sources_.back().size());
    for (const ScoredSource& source : sources_) {
      source.for_each([&](const ScoredMember& scored) {
        const double score = nan_as_zero(weighted(source, scored.score));
        const auto [place, is_new] = scores.try_emplace(std::string(scored.member), score);
        if (!is_new) place->second = aggregated(place->second, score);
      });
    }
    return scores;
  }

  Scores intersect() const {
    Scores scores;
    sources_[0].for_each([&](const ScoredMember& scored) {
      double total = nan_as_zero(weighted(sources_[0], scored.score));
      for (const ScoredSource& source : others()) {
        const std::optional<double> score = source.score(scored.member);
        if (!score) return;
        total = aggregated(total, weighted(source, *score));
      }
      scores.emplace(scored.member, total);
    });
    return scores;
  }

  // Asking a large source about each member is cheaper than storing members only to erase them.
  Scores subtract() const {
    const auto is_small = [&](const ScoredSource& source) {
      return source.size() < sources_[0].size() / 4;
    };
    std::vector<ScoredSource> large;
    std::remove_copy_if(others().begin(), others().end(), std::back_inserter(large), is_small);
    Scores scores;
    sources_[0].for_each([&](const ScoredMember& scored) {
      const auto has_it = [&](const ScoredSource& source) {
        return source.score(scored.member).has_value();
      };
      if (std::none_of(large.begin(), large.end(), has_it))
        scores.emplace(scored.member, scored.score);
    });
    for (const ScoredSource& source : others()) {
      if (!is_small(source)) continue;
      source.for_each(
          [&](const ScoredMember& scored) { scores.erase(std::string(scored.member)); });
    }
    return scores;
  }

  ZsetOperation operation_;
  std::vector<ScoredSource> sources_;
  ScoreAggregate aggregate_ = ScoreAggregate::kSum;
  bool with_scores_ = false;
  int64_t limit_ = 0;
};

template <ZsetOperation kOperation>
void zset_combine(Call& call) {
  const ZsetAlgebra algebra(call, kOperation, 1);
  const ZsetAlgebra::Scores scores = algebra.compute();
  std::vector<ScoredMember> ordered;
  ordered.reserve(scores.size());
  for (const auto& [member, score] : scores) ordered.push_back({member, score});
  std::sort(ordered.begin(), ordered.end());
  begin_listing(call.reply(), ordered.size(), algebra.with_scores());
  for (const ScoredMember& scored : ordered)
    reply_listed_member(call.reply(), scored, algebra.with_scores());
}

template <ZsetOperation kOperation>
void zset_combine_and_store(Call& call) {
  const ZsetAlgebra::Scores scores = ZsetAlgebra(call, kOperation, 2).compute();
  DetachedValue result(call.context(), Type::kSortedSet);
  SortedSetEditor set(result);
  set.reserve(scores.size());
  // The longest member decides the encoding, and the compact one would lose the sign of a zero.
  const auto longest = std::max_element(scores.begin(), scores.end(), [](auto& left, auto& right) {
    return left.first.size() < right.first.size();
  });
  if (longest != scores.end()) set.set(longest->first, longest->second);
  for (const auto& [member, score] : scores) set.set(member, score);
  store_collection(call, call[1], result, scores.size(), KeyEvent::kSortedSet, call.name());
}

void zset_intersection_size(Call& call) {
  call.reply().integer(ZsetAlgebra(call, ZsetOperation::kIntersectionSize, 1).count_common());
}

}  // namespace

CommandFamily sorted_set_algebra_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"zunion", zset_combine<ZsetOperation::kUnion>, -3, kReadOnly, kAclSortedSet, {keys_counted_at(1, kKeyRO | kKeyAccess)}, "Gives the members that any of the sorted sets has."},
    {"zinter", zset_combine<ZsetOperation::kIntersection>, -3, kReadOnly, kAclSortedSet, {keys_counted_at(1, kKeyRO | kKeyAccess)}, "Gives the members that all the sorted sets have."},
    {"zdiff", zset_combine<ZsetOperation::kDifference>, -3, kReadOnly, kAclSortedSet, {keys_counted_at(1, kKeyRO | kKeyAccess)}, "Gives the members that only the first sorted set has."},
    {"zunionstore", zset_combine_and_store<ZsetOperation::kUnion>, -4, kWrite | kDenyOom, kAclSortedSet, {key_at(1, kKeyOW | kKeyUpdate), keys_counted_at(2, kKeyRO | kKeyAccess)}, "Stores the members that any of the sorted sets has."},
    {"zinterstore", zset_combine_and_store<ZsetOperation::kIntersection>, -4, kWrite | kDenyOom, kAclSortedSet, {key_at(1, kKeyOW | kKeyUpdate), keys_counted_at(2, kKeyRO | kKeyAccess)}, "Stores the members that all the sorted sets have."},
    {"zdiffstore", zset_combine_and_store<ZsetOperation::kDifference>, -4, kWrite | kDenyOom, kAclSortedSet, {key_at(1, kKeyOW | kKeyUpdate), keys_counted_at(2, kKeyRO | kKeyAccess)}, "Stores the members that only the first sorted set has."},
    {"zintercard", zset_intersection_size, -3, kReadOnly, kAclSortedSet, {keys_counted_at(1, kKeyRO | kKeyAccess)}, "Counts the members that all the sorted sets have."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
