#include "agent/model/stall_cause.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/model/server_figures.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr double kShareToBlame = 0.4;
// A generous cost of evicting one small key, for servers that do not time their evictions.
constexpr double kEvictionSecondsEach = 10e-6;

struct Suspect {
  StallCause cause = StallCause::kUnknown;
  double seconds = 0;
  std::string evidence;
};

double spent_seconds(std::optional<uint64_t> nanoseconds) {
  return static_cast<double>(nanoseconds.value_or(0)) / 1e9;
}

// How much more a counter rose around the stall than it would have at its earlier rate.
double excess(const StallClues& clues, std::string_view field) {
  if (clues.before == nullptr || clues.after == nullptr) return 0;
  const double risen = rise(*clues.before, *clues.after, field).value_or(0);
  if (clues.earlier == nullptr) return risen;
  const auto span = [](const ServerPoll* from, const ServerPoll* to) {
    return static_cast<double>(to->monotonic_us - from->monotonic_us) / 1e6;
  };
  const double rate = rise(*clues.earlier, *clues.before, field).value_or(0) /
                      std::max(span(clues.earlier, clues.before), 1e-3);
  return risen - rate * std::max(0.0, span(clues.before, clues.after) - clues.seconds);
}

// The longest event that the server's latency monitor, if it is on, noted during the stall.
double spike_seconds(const StallClues& clues, std::string_view event_prefix) {
  if (clues.before == nullptr || clues.after == nullptr) return 0;
  const std::vector<LatencySpike>& old = clues.before->latency_spikes;
  double longest = 0;
  for (const LatencySpike& spike : clues.after->latency_spikes) {
    const bool known = std::any_of(old.begin(), old.end(), [&](const LatencySpike& other) {
      return other.event == spike.event && other.unix_seconds == spike.unix_seconds &&
             other.duration_ms == spike.duration_ms;
    });
    if (known || !spike.event.starts_with(event_prefix)) continue;
    longest = std::max(longest, static_cast<double>(spike.duration_ms) / 1e3);
  }
  return longest;
}

Suspect suspect_throttling(const StallClues& clues) {
  double seconds = std::min(clues.throttled_seconds.value_or(0), clues.seconds);
  if (clues.spent.cpu_wait_ns) seconds = std::min(seconds, spent_seconds(clues.spent.cpu_wait_ns));
  return {StallCause::kCpuThrottling, seconds,
          fmt::format("its cgroup's CPU limit held it back for {}{}", duration_text(seconds),
                      clues.fork ? ", in a fork" : "")};
}

Suspect suspect_reclaim(const StallClues& clues) {
  const double reclaim = spent_seconds(clues.spent.reclaim_ns);
  const double compaction = spent_seconds(clues.spent.compaction_ns);
  return {StallCause::kReclaim, reclaim + compaction,
          fmt::format("it waited for memory: {} in reclaim, {} in compaction",
                      duration_text(reclaim), duration_text(compaction))};
}

Suspect suspect_fork(const StallClues& clues) {
  double seconds = spent_seconds(clues.spent.fork_ns);
  if (!clues.spent.fork_ns && excess(clues, "total_forks") > 0) {
    seconds = clues.after->info.number("latest_fork_usec").value_or(0) / 1e6;
  }
  std::string evidence = "fork took " + duration_text(seconds);
  if (clues.fork && clues.fork->page_table_copy_ns) {
    evidence += fmt::format(": {} to copy {} of page tables",
                            duration_text(spent_seconds(clues.fork->page_table_copy_ns)),
                            size_text(static_cast<double>(clues.fork->page_table_bytes)));
  }
  if (clues.fork && clues.fork->off_cpu_ns > 1'000'000) {
    evidence += ", " + duration_text(spent_seconds(clues.fork->off_cpu_ns)) + " off the CPU";
  }
  return {StallCause::kFork, seconds, evidence};
}

Suspect suspect_cow(const StallClues& clues) {
  const double seconds = spent_seconds(clues.spent.cow_fault_ns);
  return {StallCause::kCow, seconds, duration_text(seconds) + " in faults that copied pages"};
}

Suspect suspect_disk(const StallClues& clues) {
  const double sync = spent_seconds(clues.spent.sync_ns);
  const double write = spent_seconds(clues.spent.disk_write_ns);
  const double reported = spike_seconds(clues, "aof-");
  if (reported > sync + write) {
    return {StallCause::kDisk, reported,
            "the server waited " + duration_text(reported) + " for its AOF"};
  }
  return {StallCause::kDisk, sync + write,
          fmt::format("the command thread spent {} in syncs and {} in writes to files",
                      duration_text(sync), duration_text(write))};
}

Suspect suspect_eviction(const StallClues& clues) {
  const double seconds =
      std::max(excess(clues, "eviction_cpu_microseconds") / 1e6, spike_seconds(clues, "eviction-"));
  return {StallCause::kEviction, seconds, duration_text(seconds) + " spent evicting keys"};
}

Suspect suspect_expiry(const StallClues& clues) {
  const double seconds = std::max(excess(clues, "expire_cycle_cpu_milliseconds") / 1e3,
                                  spike_seconds(clues, "expire-"));
  return {StallCause::kExpiry, seconds, duration_text(seconds) + " spent expiring keys"};
}

Suspect suspect_commands(const StallClues& clues) {
  Suspect suspect{StallCause::kSlowCommand};
  const SlowCommand* longest = nullptr;
  for (const SlowCommand& command : clues.slow_commands) {
    suspect.seconds += static_cast<double>(command.duration_us) / 1e6;
    if (longest == nullptr || command.duration_us > longest->duration_us) longest = &command;
  }
  if (longest == nullptr) return suspect;
  suspect.evidence = fmt::format("{} took {}", longest->name,
                                 duration_text(static_cast<double>(longest->duration_us) / 1e6));
  if (clues.slow_commands.size() > 1) {
    suspect.evidence +=
        fmt::format(", the longest of {} slow commands", clues.slow_commands.size());
  }
  return suspect;
}

Suspect suspect_untimed_eviction(const StallClues& clues) {
  if (clues.after == nullptr || clues.after->info.number("eviction_cpu_microseconds")) return {};
  const double keys = excess(clues, "evicted_keys");
  return {
      StallCause::kEviction, keys * kEvictionSecondsEach,
      fmt::format("inferred from {:.0f} more evictions than usual; the server does not time them",
                  keys)};
}

std::string busy_host(double waited) {
  return "it waited " + duration_text(waited) + " for a CPU on a busy host";
}

std::string why_unknown(const StallClues& clues) {
  if (clues.stopped) return "the process was stopped by a signal or a debugger";
  const double waited = spent_seconds(clues.spent.cpu_wait_ns);
  if (waited >= kShareToBlame * clues.seconds) return busy_host(waited);
  if (clues.after == nullptr) return "the server went away before it could be asked";
  return clues.spent.fork_ns ? "nothing that the probes or the server measure accounts for it"
                             : "the server reports nothing that accounts for it, and it is not "
                               "probed; the network may be the cause";
}

}  // namespace

StallRecord explain_stall(const StallClues& clues) {
  // Time spent waiting for a busy CPU stretches every cause alike, and not all of them count it.
  const double waited = clues.throttled_seconds > 0 ? 0 : spent_seconds(clues.spent.cpu_wait_ns);
  const double needed = kShareToBlame * std::max({clues.seconds - waited, clues.seconds / 3,
                                                  clues.threshold_seconds});
  // The server times its work by the wall clock, so whatever it was doing when it lost the CPU
  // looks slow to it.
  const auto less_waiting = [&](Suspect suspect) {
    suspect.seconds = std::min(suspect.seconds, clues.seconds) - waited;
    return suspect;
  };
  const std::vector<std::vector<Suspect>> deepest_first{
      {suspect_throttling(clues), suspect_reclaim(clues)},
      {suspect_fork(clues), suspect_cow(clues), suspect_disk(clues)},
      {less_waiting(suspect_eviction(clues)), less_waiting(suspect_expiry(clues))},
      {less_waiting(suspect_commands(clues))},
      {suspect_untimed_eviction(clues)}};
  StallRecord record{.started_unix_ms = clues.started_unix_ms, .duration_seconds = clues.seconds};
  for (const std::vector<Suspect>& peers : deepest_first) {
    const Suspect& chief = *std::max_element(
        peers.begin(), peers.end(),
        [](const Suspect& left, const Suspect& right) { return left.seconds < right.seconds; });
    if (clues.stopped || chief.seconds < needed) continue;
    record.cause = chief.cause;
    record.evidence = chief.evidence;
    if (waited >= kShareToBlame * clues.seconds) record.evidence += "; " + busy_host(waited);
    return record;
  }
  record.evidence = why_unknown(clues);
  return record;
}

}  // namespace cowbell::agent
