#include "agent/model/stall_cause.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/model/stall_suspects.h"
#include "agent/model/stall_work.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr double kShareToBlame = 0.4;

using Peers = std::vector<Suspect (*)(const StallCase&)>;

// The likeliest of `peers`, if it accounts for `needed` seconds.
std::optional<Suspect> chief_of(const Peers& peers, const StallCase& stall, double needed) {
  std::optional<Suspect> chief;
  for (const auto& suspect_of : peers) {
    Suspect suspect = suspect_of(stall);
    if (suspect.seconds < needed || (chief && chief->seconds >= suspect.seconds)) continue;
    chief = std::move(suspect);
  }
  return chief;
}

std::string why_unknown(const StallCase& stall) {
  if (stall.clues.turn) {
    return fmt::format(
        "it ran for {} and was blocked for {}; neither its stacks nor INFO tell more",
        duration_text(ns_to_seconds(stall.spent.running_ns)),
        duration_text(ns_to_seconds(stall.spent.blocked_ns)));
  }
  if (!stall.clues.after) return "the server went away before it could be asked";
  return "the server reports nothing that accounts for it, and it is not probed; the network may "
         "be the cause";
}

// What a cause in the server must account for. A wait for a busy CPU stretches them all alike.
double work_needed(const StallCase& stall) {
  const StallClues& clues = stall.clues;
  return kShareToBlame *
         std::max({clues.seconds - stall.waited, clues.seconds / 3, clues.threshold_seconds});
}

Suspect find_cause(const StallCase& stall) {
  static const std::vector<Peers> kFromOutside{{suspect_stopped, suspect_steal, suspect_throttling},
                                               {suspect_pause}};
  static const std::vector<Peers> kDeepestFirst{
      {suspect_swap, suspect_reclaim},
      {suspect_fork, suspect_cow, suspect_disk, suspect_blocked},
      {suspect_eviction, suspect_expiry},
      {suspect_commands},
      {suspect_untimed_eviction},
      {suspect_sleep, suspect_busy}};

  const double much = kShareToBlame * stall.clues.seconds;
  for (const Peers& peers : kFromOutside) {
    if (std::optional<Suspect> chief = chief_of(peers, stall, much)) return *chief;
  }
  if (std::optional<Suspect> chief = chief_of({suspect_network}, stall, much)) return *chief;
  const Suspect cpu_wait = suspect_cpu_wait(stall);
  const bool starved = cpu_wait.seconds >= much;
  // Without the wait, it would have been no stall.
  if (starved && stall.clues.seconds - stall.waited < stall.clues.threshold_seconds)
    return cpu_wait;
  for (const Peers& peers : kDeepestFirst) {
    std::optional<Suspect> chief = chief_of(peers, stall, work_needed(stall));
    if (!chief) continue;
    if (starved) chief->evidence += "; " + cpu_wait.evidence;
    return *chief;
  }
  return starved ? cpu_wait : Suspect{.evidence = why_unknown(stall)};
}

std::optional<StallSplit> split_of(const StallCase& stall) {
  if (!stall.clues.turn && !stall.clues.kept_serving) return std::nullopt;
  const TurnAccount& spent = stall.spent;
  const double running = ns_to_seconds(spent.running_ns);
  const double ticks = std::max(spent.user_ticks + spent.kernel_ticks, 1U);
  const double kernel = running * spent.kernel_ticks / ticks;
  const double turn = stall.clues.turn ? ns_to_seconds(stall.clues.turn->duration_ns) : 0;
  return StallSplit{running - kernel,
                    kernel,
                    ns_to_seconds(spent.cpu_wait_ns),
                    ns_to_seconds(spent.blocked_ns),
                    ns_to_seconds(spent.stopped_ns),
                    ns_to_seconds(spent.stolen_ns),
                    std::max(0.0, stall.clues.seconds - turn)};
}

// A command thread that waits for a worker spins, and so looks busy.
void blame_absent_worker(const StallClues& clues, StallRecord& record) {
  const bool may_spin =
      record.work.empty() || record.work == "replying" || record.work == "reading_requests";
  const bool is_explained =
      record.cause != StallCause::kBusy && record.cause != StallCause::kUnknown;
  if (!clues.absent_worker || is_explained || !may_spin) return;
  const StallClues workers{.seconds = ns_to_seconds(clues.absent_worker->duration_ns),
                           .threshold_seconds = clues.threshold_seconds,
                           .turn = clues.absent_worker};
  const Suspect cause = find_cause(StallCase(workers));
  record.cause = cause.cause;
  record.io_thread = plain_text(clues.absent_worker->thread_name, 16);
  record.evidence = fmt::format("the command thread waited for the I/O thread {}: {}",
                                record.io_thread, cause.evidence);
}

}  // namespace

StallRecord explain_stall(const StallClues& clues) {
  const StallCase stall(clues);
  Suspect cause = find_cause(stall);
  StallRecord record{.started_unix_ms = clues.started_unix_ms,
                     .duration_seconds = clues.seconds,
                     .cause = cause.cause,
                     .evidence = std::move(cause.evidence),
                     .id = clues.id,
                     .command = std::move(cause.command),
                     .split = split_of(stall)};
  if (!clues.turn) return record;

  const double sampled = ns_to_seconds(stall.spent.running_ns + stall.spent.blocked_ns);
  if (sampled >= work_needed(stall) || clues.answered_busy) {
    record.work = main_work(stall.stacks, kShareToBlame * sampled);
  }
  if (record.command.empty() && record.cause != StallCause::kSlowCommand) {
    const Suspect command = suspect_commands(stall);
    if (command.seconds >= work_needed(stall)) record.command = command.command;
    if (!record.command.empty()) record.evidence += "; during " + record.command;
  }
  const bool is_own_work =
      record.cause == StallCause::kSlowCommand || record.cause == StallCause::kBusy;
  if (is_own_work && !record.work.empty() && record.work != "commands") {
    const size_t first_clause = std::min(record.evidence.find(';'), record.evidence.size());
    record.evidence.insert(first_clause, " (" + record.work + ")");
  }
  if (!clues.turn->on_command_thread) {
    record.io_thread = plain_text(clues.turn->thread_name, 16);
    record.evidence = fmt::format("on the I/O thread {}: {}", record.io_thread, record.evidence);
  }
  blame_absent_worker(clues, record);
  if (!stall.stacks.samples().empty()) {
    record.stacks = std::make_shared<std::vector<StallStack>>(stall.stacks.leading());
  }
  return record;
}

}  // namespace cowbell::agent
