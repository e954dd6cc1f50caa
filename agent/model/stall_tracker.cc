#include "agent/model/stall_tracker.h"

#include <algorithm>

#include "agent/model/server_figures.h"

namespace cowbell::agent {
namespace {

using ThreadTime = std::optional<uint64_t> CommandThreadTimes::*;

constexpr size_t kMostSightings = 256;
constexpr std::array<ThreadTime, 7> kThreadTimes{
    &CommandThreadTimes::fork_ns,    &CommandThreadTimes::cow_fault_ns,
    &CommandThreadTimes::sync_ns,    &CommandThreadTimes::disk_write_ns,
    &CommandThreadTimes::reclaim_ns, &CommandThreadTimes::compaction_ns,
    &CommandThreadTimes::cpu_wait_ns};

ThreadTime time_of(DelayKind kind) {
  switch (kind) {
    case DelayKind::kSync: return &CommandThreadTimes::sync_ns;
    case DelayKind::kDiskWrite: return &CommandThreadTimes::disk_write_ns;
    case DelayKind::kReclaim: return &CommandThreadTimes::reclaim_ns;
    case DelayKind::kCompaction: return &CommandThreadTimes::compaction_ns;
    case DelayKind::kCpuWait: break;
  }
  return &CommandThreadTimes::cpu_wait_ns;
}

void raise_to(std::optional<uint64_t>& time, uint64_t at_least) {
  time = std::max(time.value_or(0), at_least);
}

}  // namespace

StallTracker::Sighting& StallTracker::sight(int64_t started_us, int64_t ended_us) {
  Sighting merged{started_us, ended_us, started_us};
  while (!sightings_.empty() &&
         (sightings_.back().ended_us > merged.started_us || sightings_.size() == kMostSightings)) {
    const Sighting& last = sightings_.back();
    merged.started_us = std::min(merged.started_us, last.started_us);
    merged.ended_us = std::max(merged.ended_us, last.ended_us);
    merged.earliest_us = std::min(merged.earliest_us, last.earliest_us);
    merged.clues.stopped |= last.clues.stopped;
    if (last.clues.fork) merged.clues.fork = last.clues.fork;
    for (const ThreadTime time : kThreadTimes) {
      if (const auto spent = last.clues.spent.*time) raise_to(merged.clues.spent.*time, *spent);
    }
    sightings_.pop_back();
  }
  return sightings_.emplace_back(merged);
}

void StallTracker::observe(const KernelEvent& event) {
  const auto* fork = std::get_if<ForkEvent>(&event.detail);
  const auto* delay = std::get_if<DelayEvent>(&event.detail);
  uint64_t duration_ns = 0;
  if (fork != nullptr && fork->on_command_thread) duration_ns = fork->duration_ns;
  if (delay != nullptr && delay->on_command_thread) duration_ns = delay->duration_ns;
  const auto duration_us = static_cast<int64_t>(duration_ns / 1000);
  if (duration_us < threshold_us_) return;
  const auto ended_us = static_cast<int64_t>(event.ended_ns / 1000);
  StallClues& clues = sight(ended_us - duration_us, ended_us).clues;
  raise_to(clues.spent.*(fork != nullptr ? &CommandThreadTimes::fork_ns : time_of(delay->kind)),
           duration_ns);
  if (fork != nullptr) clues.fork = *fork;
}

void StallTracker::exchanged(const Exchange& exchange, const CommandThreadTimes& times) {
  if (exchange.answered_us - exchange.asked_us >= threshold_us_) {
    Sighting& sighting = sight(exchange.asked_us, exchange.answered_us);
    sighting.clues.stopped |= exchange.stopped;
    if (answered_us_ != 0) sighting.earliest_us = std::min(sighting.earliest_us, answered_us_);
  }
  if (times_ && !sightings_.empty() && sightings_.back().ended_us > answered_us_) {
    for (const ThreadTime time : kThreadTimes) {
      const std::optional<uint64_t> from = (*times_).*time;
      const std::optional<uint64_t> to = times.*time;
      if (from && to >= from) raise_to(sightings_.back().clues.spent.*time, *to - *from);
    }
  }
  times_ = times;
  answered_us_ = exchange.answered_us;
}

std::vector<SlowCommand> StallTracker::new_slow_commands(const ServerPoll& poll) const {
  if (!before_) return {};
  std::vector<SlowCommand> commands = poll.slow_commands;
  const int64_t seen = before_->slow_commands.empty() ? -1 : before_->slow_commands.front().id;
  const int64_t span_us = poll.monotonic_us - before_->asked_us;
  std::erase_if(commands, [&](const SlowCommand& command) {
    return command.id <= seen || command.duration_us > span_us;
  });
  return commands;
}

// Stalls that fell between two heartbeats. When in the interval they happened is not known.
void StallTracker::sight_reported(const ServerPoll& poll,
                                  const std::vector<SlowCommand>& commands) {
  const auto add = [&](int64_t duration_us) {
    if (duration_us < threshold_us_) return;
    const int64_t started_us = poll.monotonic_us - duration_us;
    sightings_.push_back({started_us, poll.monotonic_us, started_us});
  };
  for (const SlowCommand& command : commands) add(command.duration_us);
  const bool probed = times_ && times_->fork_ns;
  if (sightings_.empty() && !probed && before_ && rise(*before_, poll, "total_forks") > 0) {
    add(std::min(poll.info.integer("latest_fork_usec").value_or(0),
                 poll.monotonic_us - before_->asked_us));
  }
}

std::vector<StallRecord> StallTracker::polled(const std::shared_ptr<const ServerPoll>& poll,
                                              std::optional<int64_t> throttled_us) {
  std::vector<SlowCommand> commands = new_slow_commands(*poll);
  if (sightings_.empty()) sight_reported(*poll, commands);
  std::stable_sort(commands.begin(), commands.end(), [](const auto& left, const auto& right) {
    return left.duration_us > right.duration_us;
  });

  std::vector<StallRecord> stalls;
  for (Sighting& sighting : sightings_) {
    StallClues& clues = sighting.clues;
    // The server's clock and the agent's sighting differ a little.
    int64_t room_us = sighting.ended_us - sighting.earliest_us + threshold_us_ / 5;
    std::erase_if(commands, [&](const SlowCommand& command) {
      if (command.duration_us > room_us) return false;
      room_us -= command.duration_us;
      sighting.started_us = std::min(sighting.started_us, sighting.ended_us - command.duration_us);
      clues.slow_commands.push_back(command);
      return true;
    });
    clues.started_unix_ms = poll->unix_ms - (poll->monotonic_us - sighting.started_us) / 1000;
    clues.seconds = static_cast<double>(sighting.ended_us - sighting.started_us) / 1e6;
    clues.threshold_seconds = static_cast<double>(threshold_us_) / 1e6;
    if (throttled_us && throttled_us_) {
      clues.throttled_seconds = static_cast<double>(*throttled_us - *throttled_us_) / 1e6;
    }
    clues.earlier = earlier_.get();
    clues.before = before_.get();
    clues.after = poll.get();
    stalls.push_back(explain_stall(clues));
  }
  sightings_.clear();
  throttled_us_ = throttled_us;
  // An interval with a stall in it does not show the usual rates.
  earlier_ = stalls.empty() ? before_ : nullptr;
  before_ = poll;
  return stalls;
}

std::vector<StallRecord> StallTracker::server_lost(int64_t monotonic_us, int64_t unix_ms) {
  std::vector<StallRecord> stalls;
  for (Sighting& sighting : sightings_) {
    sighting.clues.started_unix_ms = unix_ms - (monotonic_us - sighting.started_us) / 1000;
    sighting.clues.seconds = static_cast<double>(sighting.ended_us - sighting.started_us) / 1e6;
    stalls.push_back(explain_stall(sighting.clues));
  }
  *this = StallTracker(threshold_us_);
  return stalls;
}

}  // namespace cowbell::agent
