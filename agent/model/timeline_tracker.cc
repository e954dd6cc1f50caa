#include "agent/model/timeline_tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

// A state that is the same after a shorter absence of the agent is taken to have lasted.
constexpr int64_t kLongestBridgedMs = 60'000;
// Beyond this, the time between two polls and the clock's change disagree: the clock was set.
constexpr int64_t kClockStepMs = 2000;
// Polls come faster during saves and stalls. A rate over so short a time would be noise.
constexpr int64_t kShortestSampleUs = 900'000;
// Keeps a week's sums within 64 bits, whatever a server claims.
constexpr int64_t kLargestRise = 1'000'000'000'000;

bool is_monitoring_command(std::string_view name) {
  static constexpr std::array<std::string_view, 9> kNames{"info",     "slowlog",  "latency",
                                                          "config",   "client",   "cluster",
                                                          "sentinel", "keystats", "memory"};
  return std::ranges::find(kNames, name.substr(0, name.find('|'))) != kNames.end();
}

TimelineSample counters_of(const ServerPoll& poll) {
  const auto count = [](const Info& info, std::string_view field) {
    return std::clamp<int64_t>(info.integer(field).value_or(0), 0, INT64_MAX / 2);
  };
  TimelineSample counters{.to_unix_ms = poll.unix_ms,
                          .commands = count(poll.info, "total_commands_processed"),
                          .evictions = count(poll.info, "evicted_keys"),
                          .expiries = count(poll.info, "expired_keys"),
                          .hits = count(poll.info, "keyspace_hits"),
                          .misses = count(poll.info, "keyspace_misses"),
                          .used_memory_bytes = count(poll.info, "used_memory"),
                          .maxmemory_bytes = count(poll.info, "maxmemory")};
  for (const Info::Row& row : poll.info.rows("cmdstat_")) {
    if (is_monitoring_command(row.name)) continue;
    counters.timed_commands =
        std::min(counters.timed_commands + count(row.values, "calls"), INT64_MAX / 2);
    counters.command_us = std::min(counters.command_us + count(row.values, "usec"), INT64_MAX / 2);
  }
  return counters;
}

TimelineSample sample_between(const TimelineSample& before, const TimelineSample& after) {
  TimelineSample sample = after;
  sample.from_unix_ms = before.to_unix_ms;
  for (const auto sum : {&TimelineSample::commands, &TimelineSample::evictions,
                         &TimelineSample::expiries, &TimelineSample::hits, &TimelineSample::misses,
                         &TimelineSample::timed_commands, &TimelineSample::command_us}) {
    sample.*sum = std::clamp<int64_t>(after.*sum - before.*sum, 0, kLargestRise);
  }
  return sample;
}

std::string role_of(const Info& info) {
  const std::string_view role = info.text("role");
  if (role == "master") return "primary";
  return role == "slave" ? "replica" : plain_text(role, 16);
}

std::optional<EventKind> event_kind_of(Availability availability) {
  switch (availability) {
    case Availability::kDown: return EventKind::kOutage;
    case Availability::kStalled: return EventKind::kNoAnswer;
    case Availability::kLoading: return EventKind::kLoading;
    case Availability::kNoAccess: return EventKind::kNoAccess;
    case Availability::kUp: break;
  }
  return std::nullopt;
}

}  // namespace

TimelineChanges TimelineTracker::observe(const TargetState& state, int64_t now_unix_ms,
                                         Timeline& timeline) {
  TimelineChanges changes;
  if (state.problem == kNotTriedYet) return changes;
  LastSeen& seen = timeline.last_seen;
  if (!has_begun_ && seen.unix_ms > 0 && seen.unix_ms < now_unix_ms) {
    changes.events.push_back({EventKind::kUnwatched, seen.unix_ms, now_unix_ms});
  }
  follow_availability(state, now_unix_ms, timeline, changes);
  if (state.poll) follow_poll(*state.poll, seen, changes);
  // Without INFO there is no run id, but discovery still sees a new process.
  if (state.totals.restarts > restarts_ && seen.run_id.empty()) {
    changes.events.push_back({EventKind::kRestart, now_unix_ms, now_unix_ms});
  }
  was_silent_ |= !state.poll || state.availability == Availability::kStalled;
  restarts_ = state.totals.restarts;
  has_begun_ = true;
  seen.unix_ms = now_unix_ms;
  for (const TimelineSample& sample : changes.samples) timeline.add(sample);
  for (const TimelineEvent& event : changes.events) timeline.put(event);
  return changes;
}

void TimelineTracker::follow_availability(const TargetState& state, int64_t now_unix_ms,
                                          const Timeline& timeline,
                                          TimelineChanges& changes) const {
  const std::optional<EventKind> kind = event_kind_of(state.availability);
  const int64_t seen_unix_ms = timeline.last_seen.unix_ms;
  if (const TimelineEvent* ongoing = timeline.ongoing()) {
    if (ongoing->kind == kind && (has_begun_ || now_unix_ms - seen_unix_ms < kLongestBridgedMs)) {
      return;
    }
    TimelineEvent& ended = changes.events.emplace_back(*ongoing);
    ended.ongoing = false;
    ended.to_unix_ms = std::max(ended.from_unix_ms, has_begun_ ? now_unix_ms : seen_unix_ms);
  }
  if (!kind) return;
  int64_t from_unix_ms = now_unix_ms;
  if (kind == EventKind::kNoAnswer && state.ongoing_stall) {
    from_unix_ms = state.ongoing_stall->started_unix_ms;
  } else if (kind == EventKind::kNoAnswer && state.poll) {
    from_unix_ms -= state.stalled_for_us / 1000;
  }
  changes.events.push_back({*kind, from_unix_ms, now_unix_ms, true, state.problem});
}

void TimelineTracker::follow_poll(const ServerPoll& poll, LastSeen& seen,
                                  TimelineChanges& changes) {
  if (counters_ && poll.monotonic_us == polled_us_) return;
  const std::string run_id = plain_text(poll.info.text("run_id"), 64);
  if (run_id != seen.run_id && !seen.run_id.empty()) {
    // Uptime is in whole seconds, and the old process was alive at the poll before.
    const int64_t uptime_ms =
        1000 * std::clamp<int64_t>(poll.info.integer("uptime_in_seconds").value_or(0) - 1, 0,
                                   Timeline::kKeptMs / 1000);
    const int64_t at_ms = std::max(poll.unix_ms - uptime_ms, counters_ ? counters_->to_unix_ms : 0);
    changes.events.push_back(
        {EventKind::kRestart, at_ms, at_ms, false,
         fmt::format("{} {} started", poll.info.product(), plain_text(poll.info.version(), 32))});
    counters_.reset();
  }
  const std::string role = role_of(poll.info);
  if (role != seen.role && !seen.role.empty()) {
    changes.events.push_back({EventKind::kRole, poll.unix_ms, poll.unix_ms, false,
                              fmt::format("from {} to {}", seen.role, role)});
  }
  seen.run_id = run_id;
  seen.role = role;

  if (counters_ && !was_silent_ && poll.monotonic_us - polled_us_ < kShortestSampleUs) return;
  const TimelineSample counters = counters_of(poll);
  if (counters_) {
    TimelineSample sample = sample_between(*counters_, counters);
    const int64_t own = std::max<int64_t>(0, poll.own_commands - own_commands_);
    sample.commands = std::max<int64_t>(0, sample.commands - own);
    const int64_t elapsed_ms = (poll.monotonic_us - polled_us_) / 1000;
    if (std::abs(sample.to_unix_ms - sample.from_unix_ms - elapsed_ms) > kClockStepMs) {
      sample.from_unix_ms = sample.to_unix_ms - elapsed_ms;
    }
    sample.silent = was_silent_;
    sample.slowest_reply_us = slowest_reply_us_;
    changes.samples.push_back(sample);
  }
  counters_ = counters;
  polled_us_ = poll.monotonic_us;
  own_commands_ = poll.own_commands;
  slowest_reply_us_ = 0;
  was_silent_ = false;
}

}  // namespace cowbell::agent
