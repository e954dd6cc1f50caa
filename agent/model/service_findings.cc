#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agent/model/findings.h"
#include "agent/model/server_figures.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kRecentRefusalsMs = 60'000;
constexpr double kRecentlyKeptSeconds = 86'400;

void examine_replication(const TargetState& state, const Info& info,
                         std::vector<Finding>& findings) {
  if (const std::optional<SyncLoop>& loop = state.sync_loop) {
    findings.push_back(
        {"full_sync_loop", Severity::kCritical,
         fmt::format("Replicas needed {} full syncs in {}, while {} a second was written.",
                     loop->full_syncs, duration_text(loop->within_seconds),
                     size_text(loop->stream_bytes_per_second)),
         fmt::format(
             "CONFIG SET repl-backlog-size {0}mb client-output-buffer-limit \"replica {1}mb "
             "{1}mb 60\", if memory allows.",
             loop->proposed_backlog_bytes >> 20, loop->proposed_buffer_bytes >> 20)});
  }
  if (info.flag("master_link_stopped")) {
    findings.push_back({"primary_link", Severity::kCritical,
                        "This replica has stopped following its primary, and cannot recover.",
                        "Its log says why. Remove the cause, then repeat REPLICAOF."});
  } else if (info.text("master_link_status") == "down") {
    findings.push_back({"primary_link", Severity::kWarning,
                        "This replica is not in step with its primary.",
                        "Read both servers' logs."});
  }
}

void examine_kept_snapshots(const Info& info, int64_t now_unix_ms, std::vector<Finding>& findings) {
  const int64_t kept = info.integer("rdb_kept_snapshots").value_or(0);
  if (kept <= 0) return;
  const double age = std::max(0.0, static_cast<double>(now_unix_ms) / 1e3 -
                                       info.number("rdb_last_kept_snapshot_time").value_or(0));
  findings.push_back(
      {"kept_snapshots", age < kRecentlyKeptSeconds ? Severity::kWarning : Severity::kNote,
       fmt::format("It has set {} snapshots aside rather than lose them, the last {} ago.", kept,
                   duration_text(age)),
       "SNAPSHOT LIST shows them. If one holds the data that you want, SNAPSHOT RESTORE it."});
}

void examine_topology(const ServerPoll& poll, std::vector<Finding>& findings) {
  if (poll.cluster.text("cluster_state") == "fail") {
    const int64_t served = poll.cluster.integer("cluster_slots_ok").value_or(0);
    findings.push_back({"cluster", Severity::kCritical,
                        fmt::format("Its cluster is down: {} of 16384 slots are served.", served),
                        "CLUSTER NODES shows which nodes have failed."});
  }
  std::string down;
  std::string without_quorum;
  for (const auto& [index, primary] : poll.info.numbered_rows("master")) {
    if (primary.text("status") != "ok") down += " " + plain_text(primary.text("name"), 64);
  }
  for (const MonitoredPrimary& primary : poll.monitored) {
    if (primary.has_quorum == false) without_quorum += " " + plain_text(primary.name, 64);
  }
  if (!down.empty()) {
    findings.push_back({"no_primary", Severity::kCritical,
                        "This Sentinel has no working primary for:" + plain_text(down, 500) + ".",
                        "Start the primary, or see in this Sentinel's log why no failover ends."});
  }
  if (!without_quorum.empty()) {
    findings.push_back(
        {"quorum", Severity::kWarning,
         "Too few Sentinels are left to fail over:" + plain_text(without_quorum, 500) + ".",
         "Start the others, or restore the network to them."});
  }
}

// A command thread that is mostly in the kernel at this rate of commands is at its sockets.
void examine_threads(const TargetState& state, int64_t now_unix_ms,
                     std::vector<Finding>& findings) {
  constexpr double kFullCore = 0.85;
  constexpr double kSocketShare = 0.4;
  constexpr double kManyCommands = 10'000;
  constexpr int64_t kLoadWindowMs = 10'000;
  constexpr long kMostThreadsAdvised = 8;
  const ServerPoll& poll = *state.poll;
  const bool could_start_threads = poll.config->empty() ? poll.info.text("io_threads_active") == "0"
                                                        : setting(poll, "io-threads") == "1";
  // A save's faults are kernel time too.
  if (!state.cpu || !could_start_threads || child_running(poll.info)) return;
  const double busy = state.cpu->command_thread_user + state.cpu->command_thread_kernel;
  const double commands =
      mean_rate(*state.history, &Activity::commands, now_unix_ms - kLoadWindowMs).value_or(0);
  // The count includes the command thread, which leaves one spare core for a save's child.
  const long threads = std::min(std::lround(state.cpu->spare), kMostThreadsAdvised);
  if (busy < kFullCore || state.cpu->command_thread_kernel < kSocketShare * busy ||
      commands < kManyCommands || threads < 2) {
    return;
  }
  const bool only_writes =
      poll.info.product() == "redis" &&
      (poll.info.version().starts_with("6.") || poll.info.version().starts_with("7."));
  findings.push_back(
      {"io_threads", Severity::kWarning,
       fmt::format("At {:.0f} commands a second its command thread uses {:.0f}% of a core, {:.0f}% "
                   "of that in the kernel, while {:.1f} cores are idle.",
                   commands, 100 * busy, 100 * state.cpu->command_thread_kernel / busy,
                   state.cpu->spare),
       fmt::format("Set io-threads {}{} and restart it, or have its clients pipeline.", threads,
                   only_writes ? " and io-threads-do-reads yes," : "")});
}

}  // namespace

void examine_service(const TargetState& state, int64_t now_unix_ms,
                     std::vector<Finding>& findings) {
  examine_replication(state, state.poll->info, findings);
  examine_kept_snapshots(state.poll->info, now_unix_ms, findings);
  examine_topology(*state.poll, findings);
  examine_threads(state, now_unix_ms, findings);
  const auto lately = [&](float Activity::*rate) {
    return mean_rate(*state.history, rate, now_unix_ms - kRecentRefusalsMs) > 0;
  };
  if (lately(&Activity::rejected_connections)) {
    findings.push_back({"connections", Severity::kWarning,
                        "It has rejected connections in the last minute.",
                        "Find the client that leaks them in CLIENT LIST, or raise maxclients."});
  }
  if (lately(&Activity::oom_errors)) {
    findings.push_back({"oom", Severity::kCritical,
                        "It has refused writes with OOM in the last minute.",
                        "Raise maxmemory, delete keys, or choose a policy that can evict."});
  }
}

}  // namespace cowbell::agent
