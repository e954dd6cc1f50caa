#include <fmt/core.h>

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

}  // namespace

void examine_service(const TargetState& state, int64_t now_unix_ms,
                     std::vector<Finding>& findings) {
  examine_replication(state, state.poll->info, findings);
  examine_kept_snapshots(state.poll->info, now_unix_ms, findings);
  examine_topology(*state.poll, findings);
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
