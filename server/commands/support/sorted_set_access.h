#pragma once

// What the sorted-set and geo families share.

#include "server/commands/support/collections.h"

namespace cowbell {

inline SortedSetView read_sorted_set(const Call& call, std::string_view key) {
  return SortedSetView(read_collection(call, key, Type::kSortedSet));
}

// Reports the change, and deletes the key if nothing is left.
void sorted_set_shrank(Call& call, const KeyCell& cell, std::string_view event, size_t count);

// One element of what begin_listing() began.
void reply_listed_member(Reply& reply, const ScoredMember& scored, bool with_score);

// The options of ZADD, and what became of the members that were added under them.
struct ScoreUpdate {
  // Returns the member's score, unless an option kept it from being set.
  std::optional<double> apply(SortedSetEditor& set, std::string_view member, double score);
  // Reports any change, and unless incrementing, replies.
  void finish(Call& call) const;

  bool only_new = false;
  bool only_existing = false;
  bool only_greater = false;
  bool only_less = false;
  bool increments = false;
  bool counts_changed = false;
  int64_t added = 0;
  int64_t changed = 0;
};

}  // namespace cowbell
