#include "agent/model/write_pauses.h"

#include <utility>

#include "agent/model/server_figures.h"
#include "agent/model/stall_clues.h"
#include "agent/sources/split.h"

namespace cowbell::agent {
namespace {

// Redis 7.0 and Cowbell count such a call as it begins to wait.
int64_t calls_that_may_wait(const Info& info) {
  int64_t calls = 0;
  for (const std::string_view name : split_at(
           "blpop brpop blmove brpoplpush blmpop bzpopmin bzpopmax bzmpop xread xreadgroup wait",
           " ")) {
    const Info row = Info::parse_pairs(info.text("cmdstat_" + std::string(name)));
    calls += row.integer("calls").value_or(0);
  }
  return calls;
}

}  // namespace

std::optional<WritePauses::Span> WritePauses::answered(
    const Info& info, int64_t at_us, const std::shared_ptr<const ServerPoll>& before) {
  const std::optional<int64_t> all_blocked = info.integer("blocked_clients");
  if (!all_blocked) return std::nullopt;
  // A writer that waits out a pause has no timeout, and waits for no key.
  const int64_t blocked = *all_blocked - info.integer("clients_in_timeout_table").value_or(0);
  const int64_t earlier = std::exchange(blocked_, blocked).value_or(blocked);
  const std::optional<int64_t> keys = info.integer("total_blocking_keys");
  const bool awaits_more_keys = keys > std::exchange(blocking_keys_, keys);
  const bool says_no_pause = info.text("paused_actions") == "none";

  if (!open_) {
    if (blocked <= earlier || awaits_more_keys || says_no_pause) return std::nullopt;
    open_ = {at_us, at_us, before, info.text("paused_actions").empty() ? "" : "a pause"};
    usually_blocked_ = earlier;
    most_let_go_ = 0;
    was_polled_ = false;
  } else if (blocked <= usually_blocked_ || says_no_pause) {
    open_->ended_us = at_us;
    return std::exchange(open_, std::nullopt);
  } else if (earlier - blocked > most_let_go_) {
    most_let_go_ = earlier - blocked;
    open_->ended_us = at_us;
  }
  return std::nullopt;
}

bool WritePauses::is_no_pause(const ServerPoll& previous, const ServerPoll& poll) const {
  if (!open_ || poll.info.text("paused_actions") == "write") return false;
  if (was_polled_) return rise(previous, poll, "rdb_changes_since_last_save") > 0;
  return calls_that_may_wait(poll.info) - calls_that_may_wait(previous.info) ==
         blocked_.value_or(0) - usually_blocked_;
}

std::optional<WritePauses::Span> WritePauses::polled(const ServerPoll& previous,
                                                     const ServerPoll& poll) {
  if (!open_) return std::nullopt;
  if (std::string pause = pause_between(open_->before.get(), &poll); !pause.empty()) {
    open_->pause = std::move(pause);
  }
  // Clients that stay blocked without a pause wait for data, and are the new usual.
  if (open_->pause.empty()) open_.reset();
  if (is_no_pause(previous, poll)) return std::exchange(open_, std::nullopt);
  was_polled_ = true;
  return std::nullopt;
}

}  // namespace cowbell::agent
