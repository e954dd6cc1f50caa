// Single members of sorted sets, and popping. Ranges and algebra are families of their own.

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/commands/support/scan.h"
#include "server/commands/support/sorted_set_access.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

void reply_optional_score(Reply& reply, std::optional<double> score) {
  if (!score) return reply.null();
  reply.number(*score);
}

template <bool kIncrements>
void zset_add(Call& call) {
  ScoreUpdate update{.increments = kIncrements};
  size_t first = 2;
  for (;; ++first) {
    bool* option = call.is(first, "nx")     ? &update.only_new
                   : call.is(first, "xx")   ? &update.only_existing
                   : call.is(first, "gt")   ? &update.only_greater
                   : call.is(first, "lt")   ? &update.only_less
                   : call.is(first, "ch")   ? &update.counts_changed
                   : call.is(first, "incr") ? &update.increments
                                            : nullptr;
    if (option == nullptr) break;
    *option = true;
  }
  const Arguments pairs = call.words().subspan(first);
  if (pairs.empty() || pairs.size() % 2 != 0) refuse_syntax();
  if (update.only_new && update.only_existing)
    refuse("XX and NX options at the same time are not compatible");
  if (update.only_new + update.only_greater + update.only_less > 1) {
    refuse("GT, LT, and/or NX options at the same time are not compatible");
  }
  if (update.increments && pairs.size() > 2)
    refuse("INCR option supports a single increment-element pair");
  const double first_score = to_double(pairs[0]);
  std::vector<double> other_scores;
  for (size_t i = 2; i < pairs.size(); i += 2) other_scores.push_back(to_double(pairs[i]));

  KeyCell cell = call.open(call[1], Type::kSortedSet);
  SortedSetEditor set(cell);
  const std::optional<double> result = update.apply(set, pairs[1], first_score);
  for (size_t i = 0; i < other_scores.size(); ++i)
    update.apply(set, pairs[2 * i + 3], other_scores[i]);
  update.finish(call);
  if (update.increments) reply_optional_score(call.reply(), result);
}

void zset_remove(Call& call) {
  KeyCell cell = call.open(call[1], Type::kSortedSet);
  SortedSetEditor set(cell);
  int64_t erased = 0;
  for (const std::string_view member : call.words().subspan(2)) erased += set.erase(member) ? 1 : 0;
  if (erased != 0) sorted_set_shrank(call, cell, "zrem", erased);
  call.reply().integer(erased);
}

void zset_size(Call& call) {
  call.reply().integer(static_cast<int64_t>(read_sorted_set(call, call[1]).size()));
}

void zset_score(Call& call) {
  reply_optional_score(call.reply(), read_sorted_set(call, call[1]).score(call[2]));
}

void zset_scores(Call& call) {
  const SortedSetView set = read_sorted_set(call, call[1]);
  call.reply().array(call.size() - 2);
  for (const std::string_view member : call.words().subspan(2))
    reply_optional_score(call.reply(), set.score(member));
}

template <Direction kDirection>
void zset_rank(Call& call) {
  if (call.size() > 4) call.refuse_arity();
  const bool with_score = call.size() == 4;
  if (with_score && !call.is(3, "withscore")) refuse_syntax();
  const SortedSetView set = read_sorted_set(call, call[1]);
  const std::optional<size_t> rank = set.rank(call[2]);
  Reply& reply = call.reply();
  if (!rank) return with_score ? reply.null_array() : reply.null();
  if (with_score) reply.array(2);
  reply.integer(
      static_cast<int64_t>(kDirection == Direction::kForward ? *rank : set.size() - 1 - *rank));
  if (with_score) reply_optional_score(reply, set.score(call[2]));
}

void zset_random(Call& call) {
  if (call.size() > 2) {
    const RandomCount wanted(call, "withscores");
    return reply_random(
        call, read_sorted_set(call, call[1]), wanted,
        [](const ScoredMember& scored) { return scored.member; },
        [&](const ScoredMember& scored) {
          reply_listed_member(call.reply(), scored, wanted.pairs);
        });
  }
  const SortedSetView set = read_sorted_set(call, call[1]);
  if (set.size() == 0) return call.reply().null();
  set.pick(call.context().random,
           [&](const ScoredMember& scored) { call.reply().bulk(scored.member); });
}

void zset_scan(Call& call) {
  const uint64_t first = to_cursor(call[2]);
  const std::optional<Value> value = call.read(call[1], Type::kSortedSet);
  if (!value) return reply_finished_scan(call.reply());
  Scan scan(call, 3);
  scan.run(first, [&](uint64_t cursor) {
    return SortedSetView(*value).scan(cursor, [&](const ScoredMember& scored) {
      if (!scan.admits(scored.member)) return;
      scan.add(scored.member);
      if (!scan.names_only()) scan.add(NumberText(scored.score));
    });
  });
}

// Replies with each member and its score, after a header that the caller has written.
void pop_scored_members(Call& call, KeyCell& cell, bool lowest, size_t count, bool nested) {
  if (count == 0) return;
  SortedSetEditor set(cell);
  const size_t first = lowest ? 0 : set.view().size() - count;
  const RankRange ranks{first, first + count};
  set.view().for_each(ranks, lowest ? Direction::kForward : Direction::kBackward,
                      [&](const ScoredMember& scored) {
                        if (nested) call.reply().array(2);
                        call.reply().bulk(scored.member);
                        call.reply().number(scored.score);
                      });
  set.erase(ranks);
  sorted_set_shrank(call, cell, lowest ? "zpopmin" : "zpopmax", count);
}

// From the first of the keys that exists, whose name it replies with too. False if none does.
bool pop_from_first_zset(Call& call, Arguments keys, bool lowest, std::optional<size_t> most) {
  for (const std::string_view key : CandidateKeys(call, keys)) {
    KeyCell cell = call.open(key, Type::kSortedSet);
    if (!cell.exists()) continue;
    const size_t count = std::min(most.value_or(1), SortedSetView(cell.value()).size());
    call.reply().array(most ? 2 : 3);
    call.reply().bulk(key);
    if (most) call.reply().array(count);
    pop_scored_members(call, cell, lowest, count, most.has_value());
    const std::string_view pop = lowest ? "ZPOPMIN" : "ZPOPMAX";
    most ? call.log_as({pop, key, NumberText(static_cast<int64_t>(count))})
         : call.log_as({pop, key});
    return true;
  }
  return false;
}

template <bool kLowest>
void zset_pop(Call& call) {
  if (call.size() > 3) refuse_syntax();
  const size_t most = call.size() == 3 ? to_non_negative(call[2]) : 1;
  KeyCell cell = call.open(call[1], Type::kSortedSet);
  const size_t count = std::min(most, SortedSetView(cell.value()).size());
  const bool nested = call.size() == 3 && call.reply().resp3();
  call.reply().array(nested ? count : 2 * count);
  pop_scored_members(call, cell, kLowest, count, nested);
}

template <bool kLowest>
void zset_blocking_pop(Call& call) {
  const int64_t deadline = call.to_block_deadline(call.words().back());
  const Arguments keys = call.words().subspan(1, call.size() - 2);
  if (!pop_from_first_zset(call, keys, kLowest, std::nullopt))
    block_or_give_up(call, keys, Type::kSortedSet, deadline);
}

template <bool kBlocks>
void zset_multi_pop(Call& call) {
  const MultiPop pop(call, kBlocks ? 2 : 1, "min", "max");
  const int64_t deadline = kBlocks ? call.to_block_deadline(call[1]) : 0;
  if (pop_from_first_zset(call, pop.keys, pop.from_front, pop.count)) return;
  if (!kBlocks) return call.reply().null_array();
  block_or_give_up(call, pop.keys, Type::kSortedSet, deadline);
}

}  // namespace

CommandFamily sorted_sets_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"zadd", zset_add<false>, -4, kWrite | kDenyOom | kFast, kAclSortedSet, {key_at(1, kKeyRW | kKeyUpdate)}, "Adds members to a sorted set, or changes their scores."},
    {"zincrby", zset_add<true>, 4, kWrite | kDenyOom | kFast, kAclSortedSet, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Adds to a member's score."},
    {"zrem", zset_remove, -3, kWrite | kFast, kAclSortedSet, {key_at(1, kKeyRW | kKeyDelete)}, "Removes members from a sorted set."},
    {"zcard", zset_size, 2, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO)}, "Counts the members of a sorted set."},
    {"zscore", zset_score, 3, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives a member's score."},
    {"zmscore", zset_scores, -3, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the scores of several members."},
    {"zrank", zset_rank<Direction::kForward>, -3, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives a member's place, from the lowest score."},
    {"zrevrank", zset_rank<Direction::kBackward>, -3, kReadOnly | kFast, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives a member's place, from the highest score."},
    {"zrandmember", zset_random, -2, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives members chosen at random."},
    {"zscan", zset_scan, -3, kReadOnly, kAclSortedSet, {key_at(1, kKeyRO | kKeyAccess)}, "Goes through a sorted set, a few members at a time."},
    {"zpopmin", zset_pop<true>, -2, kWrite | kFast, kAclSortedSet, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the members with the lowest scores."},
    {"zpopmax", zset_pop<false>, -2, kWrite | kFast, kAclSortedSet, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the members with the highest scores."},
    {"bzpopmin", zset_blocking_pop<true>, -3, kWrite | kBlocking | kFast, kAclSortedSet, {keys_in(1, -2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the lowest member of one of several sorted sets, waiting if need be."},
    {"bzpopmax", zset_blocking_pop<false>, -3, kWrite | kBlocking | kFast, kAclSortedSet, {keys_in(1, -2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the highest member of one of several sorted sets, waiting if need be."},
    {"zmpop", zset_multi_pop<false>, -4, kWrite, kAclSortedSet, {keys_counted_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes members from the first of several sorted sets that has any."},
    {"bzmpop", zset_multi_pop<true>, -5, kWrite | kBlocking, kAclSortedSet, {keys_counted_at(2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes members from one of several sorted sets, waiting if need be."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
