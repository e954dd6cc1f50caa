#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "agent/model/stall_suspects.h"
#include "agent/model/stall_work.h"
#include "agent/model/units.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

// A generous cost of evicting one small key, for servers that do not time their evictions.
constexpr double kEvictionSecondsEach = 10e-6;
// Of a stall's work, what one command or one kind of work must take to be named.
constexpr double kShareToName = 0.4;

struct CommandUse {
  std::string name;
  double calls = 0;
  double seconds = 0;
};

// From INFO commandstats, between the polls around the stall. The busiest first.
std::vector<CommandUse> commands_used(const StallClues& clues) {
  if (!clues.before || !clues.after) return {};
  std::vector<CommandUse> used;
  for (const Info::Row& row : clues.after->info.rows("cmdstat_")) {
    const Info old = Info::parse_pairs(clues.before->info.text("cmdstat_" + row.name));
    const auto risen = [&](std::string_view field) {
      return row.values.number(field).value_or(0) - old.number(field).value_or(0);
    };
    if (risen("calls") <= 0) continue;
    used.push_back({to_upper(plain_text(row.name.substr(0, row.name.find('|')), 32)),
                    risen("calls"), risen("usec") / 1e6});
  }
  std::ranges::sort(used, std::greater(), &CommandUse::seconds);
  return used;
}

// The command that `function` runs, which took `seconds`. A function's name may not be its
// command's.
std::string command_name(const StallCase& stall, std::string_view function, double seconds) {
  std::vector<CommandUse> used = commands_used(stall.clues);
  std::erase_if(used, [&](const CommandUse& use) { return use.seconds < seconds / 2; });
  for (const CommandUse& use : used) {
    if (to_upper(function).find(use.name) != std::string::npos) return use.name;
  }
  if (!used.empty()) return used.front().name;
  constexpr std::string_view kEnding = "Command";
  if (!function.ends_with(kEnding) || function.find("Generic") != std::string_view::npos) return "";
  return to_upper(function.substr(0, function.size() - kEnding.size()));
}

bool is_slow(const StallCase& stall, double seconds) {
  const double work = stall.clues.seconds - stall.waited;
  return seconds >= std::min(stall.clues.threshold_seconds, kShareToName * work);
}

Suspect slow_commands(const std::string& name, double longest, size_t count, double seconds) {
  std::string evidence = fmt::format("{} took {}", name, duration_text(longest));
  if (count > 1) evidence += fmt::format(", the longest of {} slow commands", count);
  return {StallCause::kSlowCommand, seconds, evidence, name};
}

Suspect commands_in_slow_log(const StallCase& stall) {
  const SlowCommand* longest = nullptr;
  double seconds = 0;
  size_t count = 0;
  for (const SlowCommand& command : stall.clues.slow_commands) {
    const double own = stall.less_waiting(static_cast<double>(command.duration_us) / 1e6);
    if (!is_slow(stall, own)) continue;
    seconds += own;
    ++count;
    if (longest == nullptr || command.duration_us > longest->duration_us) longest = &command;
  }
  if (longest == nullptr) return {};
  const double wall = static_cast<double>(longest->duration_us) / 1e6;
  const std::string name = longest->name.empty() ? command_name(stall, "", wall) : longest->name;
  Suspect suspect = slow_commands(name.empty() ? "a command" : name, wall, count, seconds);
  suspect.command = name;
  return suspect;
}

Suspect commands_in_stacks(const StallCase& stall) {
  struct Run {
    double seconds = 0;
    int samples = 0;
  };
  std::map<std::pair<std::string_view, uint64_t>, Run> runs;
  for (const StackSample& sample : stall.stacks.samples()) {
    const std::optional<RunningCommand> command = command_in(sample);
    if (!command || command->clock_mark == 0) continue;
    Run& run = runs[{command->function, command->clock_mark}];
    run.seconds += stall.stacks.seconds_of(sample);
    // One tick may fall in the briefest command, but a sleep is timed exactly.
    run.samples += sample.blocked ? 2 : 1;
  }
  std::erase_if(runs, [&](const auto& entry) {
    return entry.second.samples < 2 || !is_slow(stall, entry.second.seconds);
  });
  if (runs.empty()) return {};
  double seconds = 0;
  for (const auto& [command, run] : runs) seconds += run.seconds;
  const auto& [command, run] =
      *std::ranges::max_element(runs, {}, [](const auto& entry) { return entry.second.seconds; });
  const std::string name = command_name(stall, command.first, run.seconds);
  // As the slow log would have it, by the wall clock.
  const double wall = run.seconds * stall.clues.seconds / stall.less_waiting(stall.clues.seconds);
  Suspect suspect =
      slow_commands(name.empty() ? std::string(command.first) : name, wall, runs.size(), seconds);
  suspect.command = name;
  return suspect;
}

// Only a mean is known, so a slow call among many quick ones of the same command is missed.
Suspect commands_in_statistics(const StallCase& stall) {
  for (const CommandUse& use : commands_used(stall.clues)) {
    const double mean = use.seconds / use.calls;
    if (mean > 1.2 * stall.clues.seconds || !is_slow(stall, stall.less_waiting(mean))) continue;
    return slow_commands(use.name, mean, 1, stall.less_waiting(mean));
  }
  return {};
}

// The server's timers also count what it did in other turns, so stacks are believed first.
double seconds_at(const StallCase& stall, std::string_view work, double timed_seconds) {
  if (!stall.stacks.named()) return stall.less_waiting(timed_seconds);
  return stall.stacks.seconds_where([&](const StackSample& one) { return is_doing(one, work); });
}

// Whether a slow command would have been found if there had been one.
bool would_show_a_slow_command(const StallCase& stall) {
  return stall.stacks.named() || stall.clues.is_on_io_thread() ||
         (stall.clues.before && stall.clues.after);
}

}  // namespace

Suspect suspect_pause(const StallCase& stall) {
  const StallClues& clues = stall.clues;
  if (clues.turn || clues.answered_busy) return {};
  const std::string pause = clues.pause();
  if (pause.empty()) return {};
  return {StallCause::kPaused, clues.seconds,
          fmt::format("{} held {} back for {}", pause, clues.writes_only ? "writes" : "all clients",
                      duration_text(clues.seconds))};
}

Suspect suspect_eviction(const StallCase& stall) {
  const double seconds = seconds_at(
      stall, "eviction",
      std::max(stall.excess("eviction_cpu_microseconds") / 1e6, stall.spike_seconds("eviction-")));
  return {StallCause::kEviction, seconds, duration_text(seconds) + " spent evicting keys"};
}

Suspect suspect_untimed_eviction(const StallCase& stall) {
  const std::shared_ptr<const ServerPoll>& after = stall.clues.after;
  if (stall.stacks.named() || !after || after->info.number("eviction_cpu_microseconds")) return {};
  const double keys = stall.excess("evicted_keys");
  return {
      StallCause::kEviction, keys * kEvictionSecondsEach,
      fmt::format("inferred from {:.0f} more evictions than usual; the server does not time them",
                  keys)};
}

Suspect suspect_expiry(const StallCase& stall) {
  const double seconds = seconds_at(stall, "expiry",
                                    std::max(stall.excess("expire_cycle_cpu_milliseconds") / 1e3,
                                             stall.spike_seconds("expire-")));
  return {StallCause::kExpiry, seconds, duration_text(seconds) + " spent expiring keys"};
}

Suspect suspect_commands(const StallCase& stall) {
  Suspect suspect = commands_in_slow_log(stall);
  if (Suspect seen = commands_in_stacks(stall); seen.seconds > 2 * suspect.seconds) {
    suspect = std::move(seen);
  }
  // Stacks that show other work outweigh statistics, which cover more than the stall.
  const double in_commands = stall.stacks.seconds_where(
      [](const StackSample& sample) { return command_in(sample).has_value(); });
  if (suspect.seconds == 0 && (!stall.stacks.named() || is_slow(stall, in_commands))) {
    suspect = commands_in_statistics(stall);
  }
  if (stall.clues.answered_busy) {
    suspect.cause = StallCause::kSlowCommand;
    suspect.seconds = stall.clues.seconds;
    suspect.evidence = fmt::format("{} took {}, and other clients were answered BUSY",
                                   suspect.command.empty() ? "a script" : suspect.command,
                                   duration_text(stall.clues.seconds));
  }
  return suspect;
}

Suspect suspect_busy(const StallCase& stall) {
  if (!stall.clues.turn || !would_show_a_slow_command(stall)) return {};
  // A command that waited for a CPU most of the time is too short to blame, but no less one
  // command.
  if (suspect_commands(stall).seconds >= kShareToName * (stall.clues.seconds - stall.waited))
    return {};
  const double seconds = ns_to_seconds(stall.spent.running_ns);
  Suspect suspect{StallCause::kBusy, seconds,
                  fmt::format("{} of work in one turn of its loop, with no slow command",
                              duration_text(seconds))};
  if (stall.spent.reads > 1) suspect.evidence += fmt::format(", over {} reads", stall.spent.reads);
  const std::vector<CommandUse> used = commands_used(stall.clues);
  const double in_commands = stall.stacks.seconds_where(
      [](const StackSample& sample) { return command_in(sample).has_value(); });
  if (!used.empty() && std::min(used[0].seconds, in_commands) >= kShareToName * seconds) {
    suspect.command = used[0].name;
    suspect.evidence += "; the busiest command was " + suspect.command;
  }
  return suspect;
}

}  // namespace cowbell::agent
