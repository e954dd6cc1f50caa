#include "agent/model/stall_tracker.h"

#include <algorithm>
#include <utility>

#include "agent/model/server_figures.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostSightings = 256;
constexpr size_t kPollsKept = 3;
constexpr size_t kThrottlingReadingsKept = 16;
// A server that stalls all the time is not asked more often than this.
constexpr int64_t kPollSpacingUs = 100'000;
// How long a stall waits for a poll, and a slow command for its stall.
constexpr int64_t kPatienceUs = 5'000'000;
// A turn's ends are known to within a tick of the scheduler.
constexpr int64_t kTickUs = 4000;
// How long a stall waits for those of other threads that ended with it.
constexpr int64_t kOtherThreadsUs = 100'000;
constexpr std::array<std::string_view, 4> kThreadStateNames{"running", "cpu_wait", "blocked",
                                                            "stopped"};

int64_t ns_to_us(uint64_t nanoseconds) { return static_cast<int64_t>(nanoseconds / 1000); }

}  // namespace

StallTracker::Sighting& StallTracker::sight(int64_t started_us, int64_t ended_us) {
  Sighting sighting{started_us, ended_us, started_us, ended_us};
  for (const std::shared_ptr<const ServerPoll>& poll : polls_) {
    if (poll->monotonic_us <= started_us) {
      sighting.clues.earlier = std::exchange(sighting.clues.before, poll);
    } else if (poll->asked_us >= ended_us && !sighting.clues.after) {
      sighting.clues.after = poll;
    }
  }
  // An interval with a stall in it does not show the usual rates.
  if (sighting.clues.earlier && sighting.clues.earlier->asked_us < last_stall_ended_us_) {
    sighting.clues.earlier = nullptr;
  }
  if (sightings_.size() == kMostSightings) {
    sightings_.erase(std::ranges::min_element(
        sightings_, {}, [](const Sighting& one) { return one.ended_us - one.started_us; }));
  }
  return sightings_.emplace_back(std::move(sighting));
}

void StallTracker::observe(const KernelEvent& event) {
  const int64_t ended_us = ns_to_us(event.ended_ns);
  if (const auto* fork = std::get_if<ForkEvent>(&event.detail)) last_fork_ = *fork;
  const auto* turn = std::get_if<StallEvent>(&event.detail);
  if (turn == nullptr) return;
  Sighting& sighting = sight(ended_us - ns_to_us(turn->duration_ns), ended_us);
  sighting.clues.turn = *turn;
  if (turn->account.fork_ns > 0) sighting.clues.fork = last_fork_;
  last_stall_ended_us_ = ended_us;
}

void StallTracker::sight_late_reply(const Exchange& exchange, const Moment& now) {
  // The wait began at some time since the answer before.
  const int64_t gap_us = answered_us_ == 0 ? 0 : exchange.asked_us - answered_us_;
  Sighting late = std::move(sight(exchange.asked_us, exchange.answered_us));
  sightings_.pop_back();
  late.earliest_us -= gap_us;
  late.latest_us = now.monotonic_us;
  late.loop_was_seen = turns_ns_.has_value();
  late.clues.stopped = exchange.stopped;
  late.clues.answered_busy = exchange.busy;
  if (now.loop && !exchange.busy) late.turns_ns_before = turns_ns_.value_or(0);
  // A script's first seconds are a long turn, and the rest is spent answering BUSY.
  std::erase_if(sightings_, [&](Sighting& other) {
    if (!exchange.busy || !other.clues.turn || other.clues.is_on_io_thread()) return false;
    if (other.ended_us < late.earliest_us) return false;
    late.started_us = late.earliest_us = std::min(late.started_us, other.started_us);
    if (!late.clues.turn) late.clues.turn = std::move(other.clues.turn);
    return true;
  });
  sightings_.push_back(std::move(late));
}

void StallTracker::sight_pause(const std::optional<WritePauses::Span>& span) {
  if (!span || span->ended_us - span->started_us < thresholds_.reply_us) return;
  StallClues& clues = sight(span->started_us, span->ended_us).clues;
  clues.writes_only = true;
  clues.before = span->before;
  clues.pause_seen = span->pause;
}

void StallTracker::exchanged(const Exchange& exchange, const Info& info, const Moment& now) {
  if (exchange.answered_us - exchange.asked_us >= thresholds_.reply_us) {
    sight_late_reply(exchange, now);
  }
  sight_pause(pauses_.answered(
      info, (answered_us_ + exchange.answered_us) / 2,
      polls_.empty() ? nullptr : polls_[polls_.size() > 1 ? polls_.size() - 2 : 0]));
  answered_us_ = exchange.answered_us;
  turns_ns_ = now.loop ? std::optional(now.loop->turns_ns) : std::nullopt;
}

// Stalls of an unprobed server that fell between two heartbeats, at some time since the last poll.
void StallTracker::sight_reported(const ServerPoll& poll) {
  const ServerPoll& before = *polls_.back();
  const auto add = [&](int64_t duration_us) {
    if (duration_us >= thresholds_.reply_us)
      sight(poll.asked_us - duration_us, poll.asked_us).clues.before = polls_.back();
  };
  for (const LoggedCommand& logged : logged_) {
    if (logged.to_us == poll.monotonic_us) add(logged.command.duration_us);
  }
  if (sightings_.empty() && rise(before, poll, "total_forks") > 0) {
    add(std::min(poll.info.integer("latest_fork_usec").value_or(0),
                 poll.monotonic_us - before.asked_us));
  }
}

void StallTracker::polled(const std::shared_ptr<const ServerPoll>& poll, const Moment& now) {
  if (!polls_.empty()) {
    const ServerPoll& before = *polls_.back();
    const int64_t seen = before.slow_commands.empty() ? -1 : before.slow_commands.front().id;
    std::erase_if(logged_,
                  [&](const auto& old) { return old.to_us < poll->asked_us - kPatienceUs; });
    for (const SlowCommand& command : poll->slow_commands) {
      if (command.id <= seen || command.duration_us > poll->monotonic_us - before.asked_us)
        continue;
      logged_.push_back({command, before.asked_us, poll->monotonic_us});
    }
    if (!now.loop && sightings_.empty()) sight_reported(*poll);
    sight_pause(pauses_.polled(before, *poll));
  }
  for (Sighting& sighting : sightings_) {
    if (!sighting.clues.after && poll->asked_us >= sighting.ended_us) sighting.clues.after = poll;
  }
  if (polls_.size() == kPollsKept) polls_.pop_front();
  polls_.push_back(poll);
}

void StallTracker::note_throttling(std::optional<int64_t> throttled_us, const Moment& now) {
  if (!throttled_us) return throttling_.clear();
  if (!throttling_.empty() && throttling_.back().second == *throttled_us) return;
  if (throttling_.size() == kThrottlingReadingsKept) throttling_.pop_front();
  throttling_.emplace_back(now.monotonic_us, *throttled_us);
}

void StallTracker::server_lost() {
  polls_.clear();
  logged_.clear();
  answered_us_ = 0;
  turns_ns_.reset();
  pauses_ = {};
}

bool StallTracker::wants_poll(int64_t now_us) const {
  if (!polls_.empty() && now_us - polls_.back()->monotonic_us < kPollSpacingUs) return false;
  // Clients block for data all the time, which is not worth a poll.
  return std::ranges::any_of(sightings_, [](const Sighting& sighting) {
    return !sighting.clues.after && !sighting.clues.writes_only;
  });
}

// A late reply says nothing new if the loop spent that time in turns, be they stalls or not.
void StallTracker::weigh_against_turns(Sighting& sighting, const Moment& now) const {
  if (!sighting.turns_ns_before) return;
  const int64_t turn_started_us = now.loop ? ns_to_us(now.loop->turn_started_ns) : 0;
  if (turn_started_us != 0 && turn_started_us < sighting.ended_us) return;
  const uint64_t before_ns = *std::exchange(sighting.turns_ns_before, std::nullopt);
  if (!now.loop) return;
  const int64_t late_us = sighting.ended_us - sighting.started_us;
  const int64_t free_us = late_us - ns_to_us(now.loop->turns_ns - before_ns);
  sighting.explained_by_turns = free_us < std::max(thresholds_.reply_us, late_us / 2);
  sighting.clues.kept_serving = sighting.loop_was_seen;
}

// What several threads and the agent's question saw at the same time is one stall.
void StallTracker::relate_threads() {
  for (Sighting& io : sightings_) {
    if (!io.clues.is_on_io_thread()) continue;
    for (Sighting& other : sightings_) {
      if (other.clues.is_on_io_thread() || other.clues.writes_only) continue;
      const int64_t shared_us =
          std::min(other.ended_us, io.ended_us) - std::max(other.started_us, io.started_us);
      const bool fills_other = shared_us > (other.ended_us - other.started_us) / 2;
      if (!other.clues.turn) {
        const bool delayed_it =
            fills_other && other.clues.kept_serving && !other.explained_by_turns;
        other.explained_by_turns |= delayed_it;
        io.delayed_a_reply |= delayed_it;
        continue;
      }
      // What stops the command thread often stops the others too.
      io.explained_by_turns |= shared_us > (io.ended_us - io.started_us) / 2;
      if (fills_other && io.clues.turn->on_worker) other.clues.absent_worker = io.clues.turn;
    }
  }
}

bool StallTracker::awaits_other_threads(const Sighting& sighting, const Moment& now) {
  if (!now.loop || !now.loop->has_io_threads) return false;
  if (now.monotonic_us - sighting.ended_us < kOtherThreadsUs) return true;
  const int64_t turn_started_us = ns_to_us(now.loop->turn_started_ns);
  return sighting.clues.is_on_io_thread() && turn_started_us != 0 &&
         turn_started_us < sighting.ended_us;
}

bool StallTracker::is_real(const Sighting& sighting) {
  const StallClues& clues = sighting.clues;
  // A server that loads its data is slow without being stalled.
  if (clues.before && clues.before->info.flag("loading")) return false;
  if (clues.writes_only) return !clues.pause().empty();
  const bool may_have_been_idle = clues.turn && clues.turn->on_worker && !clues.turn->in_call;
  return !sighting.explained_by_turns && (!may_have_been_idle || sighting.delayed_a_reply);
}

// Each slow command goes to the stall that it fills best, and to none that is too short for it.
void StallTracker::share_slow_commands(std::vector<Sighting>& sightings) {
  std::vector<int64_t> room_us;
  for (const Sighting& sighting : sightings) {
    const StallClues& clues = sighting.clues;
    const bool runs_commands =
        clues.turn ? clues.turn->on_command_thread : !clues.kept_serving && !clues.writes_only;
    room_us.push_back(runs_commands ? sighting.latest_us - sighting.earliest_us + kTickUs : -1);
  }
  // A turn that is not ready yet keeps its commands for later.
  std::vector<const Sighting*> candidates;
  for (const Sighting& sighting : sightings) candidates.push_back(&sighting);
  for (const Sighting& later : sightings_) {
    if (!later.clues.turn || later.clues.is_on_io_thread()) continue;
    candidates.push_back(&later);
    room_us.push_back(later.ended_us - later.earliest_us + kTickUs);
  }
  std::ranges::stable_sort(logged_, std::greater(),
                           [](const LoggedCommand& logged) { return logged.command.duration_us; });
  std::erase_if(logged_, [&](const LoggedCommand& logged) {
    std::optional<size_t> best;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const bool meets =
          logged.from_us <= candidates[i]->ended_us && logged.to_us >= candidates[i]->started_us;
      if (meets && room_us[i] >= logged.command.duration_us &&
          (!best || room_us[i] < room_us[*best]))
        best = i;
    }
    if (!best) return false;
    room_us[*best] -= logged.command.duration_us;
    if (*best >= sightings.size()) return false;
    Sighting& sighting = sightings[*best];
    sighting.clues.slow_commands.push_back(logged.command);
    // A heartbeat misses the beginning.
    if (!sighting.clues.turn) {
      sighting.started_us =
          std::min(sighting.started_us, sighting.ended_us - logged.command.duration_us);
    }
    return true;
  });
  restore_order_of_commands(sightings);
}

// Two commands of like length may each fit the other's stall better than their own.
void StallTracker::restore_order_of_commands(std::vector<Sighting>& sightings) {
  const auto has_one = [](const Sighting& one) {
    return one.clues.turn && one.clues.slow_commands.size() == 1;
  };
  const auto fits = [](const SlowCommand& command, const Sighting& one) {
    return command.duration_us <= one.ended_us - one.earliest_us + kTickUs;
  };
  for (Sighting& early : sightings) {
    for (Sighting& late : sightings) {
      if (!has_one(early) || !has_one(late) || early.started_us >= late.started_us) continue;
      SlowCommand& first = early.clues.slow_commands[0];
      SlowCommand& second = late.clues.slow_commands[0];
      if (first.id > second.id && fits(first, late) && fits(second, early))
        std::swap(first, second);
    }
  }
}

StallClues StallTracker::finish(Sighting sighting, const Moment& now) {
  StallClues& clues = sighting.clues;
  const bool is_turn = clues.turn && !clues.answered_busy;
  clues.started_unix_ms = now.unix_ms - (now.monotonic_us - sighting.started_us) / 1000;
  clues.seconds = is_turn ? static_cast<double>(clues.turn->duration_ns) / 1e9
                          : static_cast<double>(sighting.ended_us - sighting.started_us) / 1e6;
  clues.threshold_seconds =
      static_cast<double>(is_turn ? thresholds_.turn_us : thresholds_.reply_us) / 1e6;
  clues.kept_serving |= clues.writes_only && now.loop;
  const bool is_io = clues.is_on_io_thread();
  // What the server counts and times is the command thread's work.
  if (is_io) clues.earlier = clues.before = clues.after = nullptr;
  clues.id = record_id(is_io ? target_ + clues.turn->thread_name : target_, clues.started_unix_ms);
  if (!is_io && !announced_id_.empty() && sighting.started_us <= announced_us_ &&
      announced_us_ <= sighting.ended_us + kTickUs) {
    clues.id = std::exchange(announced_id_, "");
  }
  for (const auto& [seen_us, throttled_us] : throttling_) {
    if (seen_us > sighting.started_us || clues.kept_serving) break;
    clues.throttled_seconds = static_cast<double>(throttling_.back().second - throttled_us) / 1e6;
  }
  last_stall_ended_us_ = std::max(last_stall_ended_us_, sighting.ended_us);
  return std::move(clues);
}

std::vector<StallClues> StallTracker::take(const Moment& now, bool poll_expected) {
  std::vector<bool> ready;
  std::vector<bool> real;
  for (Sighting& sighting : sightings_) weigh_against_turns(sighting, now);
  relate_threads();
  for (const Sighting& sighting : sightings_) {
    const bool waits = (poll_expected && !sighting.clues.after) || sighting.turns_ns_before ||
                       awaits_other_threads(sighting, now);
    const bool has_waited = now.monotonic_us - sighting.ended_us > kPatienceUs;
    ready.push_back(has_waited || !waits);
    real.push_back(ready.back() && !sighting.turns_ns_before && is_real(sighting));
  }
  std::vector<Sighting> taken;
  std::vector<Sighting> kept;
  for (size_t i = 0; i < sightings_.size(); ++i) {
    if (real[i]) taken.push_back(std::move(sightings_[i]));
    if (!ready[i]) kept.push_back(std::move(sightings_[i]));
  }
  sightings_ = std::move(kept);
  if (taken.empty()) return {};
  share_slow_commands(taken);
  std::vector<StallClues> stalls;
  stalls.reserve(taken.size());
  for (Sighting& sighting : taken) stalls.push_back(finish(std::move(sighting), now));
  return stalls;
}

const std::optional<OngoingStall>& StallTracker::ongoing(const Exchange* waiting,
                                                         const Moment& now) {
  int64_t started_us = 0;
  std::string_view state;
  if (waiting != nullptr && now.monotonic_us - waiting->asked_us >= thresholds_.reply_us) {
    started_us = waiting->asked_us;
    state = "no_reply";
  }
  if (const std::optional<LoopFigures>& loop = now.loop; loop && loop->turn_started_ns != 0) {
    const bool is_held = loop->has_waiters || loop->state >= ThreadState::kBlocked;
    if (is_held && now.monotonic_us - ns_to_us(loop->turn_started_ns) >= thresholds_.reply_us) {
      started_us = ns_to_us(loop->turn_started_ns);
      state = kThreadStateNames.at(size_t(loop->state));
    }
  }
  if (started_us == 0) {
    ongoing_.reset();
    return ongoing_;
  }
  if (!ongoing_ || started_us > announced_us_) {
    const int64_t started_unix_ms = now.unix_ms - (now.monotonic_us - started_us) / 1000;
    ongoing_ = {record_id(target_, started_unix_ms), started_unix_ms};
    announced_id_ = ongoing_->id;
    announced_us_ = now.monotonic_us;
  }
  ongoing_->state = state;
  return ongoing_;
}

}  // namespace cowbell::agent
