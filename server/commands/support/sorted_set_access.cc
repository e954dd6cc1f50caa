#include "server/commands/support/sorted_set_access.h"

#include <cmath>

namespace cowbell {

void sorted_set_shrank(Call& call, const KeyCell& cell, std::string_view event, size_t count) {
  call.changed(cell.key(), KeyEvent::kSortedSet, event, count);
  if (SortedSetView(cell.value()).size() == 0) call.remove(cell.key());
}

void reply_listed_member(Reply& reply, const ScoredMember& scored, bool with_score) {
  if (with_score) begin_listed_pair(reply);
  reply.bulk(scored.member);
  if (with_score) reply.number(scored.score);
}

std::optional<double> ScoreUpdate::apply(SortedSetEditor& set, std::string_view member,
                                         double score) {
  std::optional<double> result;
  set.update(member, [&](std::optional<double> old) {
    if (old ? only_new : only_existing) return result;
    if (old) {
      if (increments) score += *old;
      if (std::isnan(score)) refuse("resulting score is not a number (NaN)");
      if ((only_greater && score <= *old) || (only_less && score >= *old)) return result;
    }
    if (old != score) ++(old ? changed : added);
    return result = score;
  });
  return result;
}

void ScoreUpdate::finish(Call& call) const {
  if (added + changed != 0)
    call.changed(call[1], KeyEvent::kSortedSet, increments ? "zincr" : "zadd", added + changed);
  if (!increments) call.reply().integer(counts_changed ? added + changed : added);
}

}  // namespace cowbell
