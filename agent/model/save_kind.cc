#include "agent/model/save_kind.h"

#include <algorithm>

#include "agent/model/server_figures.h"

namespace cowbell::agent {
namespace {

// The other two states are Redis 8's and Valkey's, which send the stream beside the snapshot.
bool a_replica_needs_snapshot(const Info& info) {
  const std::vector<Info::Row> replicas = info.numbered_rows("slave");
  return std::any_of(replicas.begin(), replicas.end(), [](const Info::Row& replica) {
    const std::string_view state = replica.values.text("state");
    return state == "wait_bgsave" || state == "send_bulk_and_stream" || state == "bg_transfer";
  });
}

int bounded_count(double count) { return static_cast<int>(std::min(count, 1e6)); }

}  // namespace

SaveKind classify_save(const ServerPoll* before, const ServerPoll& after, bool running) {
  const auto rose = [&](std::string_view field) {
    return before != nullptr && rise(*before, after, field) > 0;
  };
  const bool rewrite = rose("aof_rewrites");
  // Before Redis 7 there is no count of saves.
  const bool snapshot = rose(after.info.number("rdb_saves") ? "rdb_saves" : "rdb_last_save_time");
  const bool waits = a_replica_needs_snapshot(after.info);
  // A diskless sync starts after a delay, in which an ordinary save may run. Only that one counts
  // in rdb_saves.
  const bool delayed =
      snapshot && (waits || !rose("sync_full")) && setting(after, "repl-diskless-sync") == "yes";
  const bool sync = !delayed && (waits || rose("sync_full") ||
                                 (before != nullptr && a_replica_needs_snapshot(before->info)));
  if (running && after.info.flag("aof_rewrite_in_progress")) return SaveKind::kAof;
  if (running && after.info.flag("rdb_bgsave_in_progress")) {
    // The replica may have its snapshot before the server has seen the child end.
    const bool is_no_save = before != nullptr && after.info.number("rdb_saves") && !snapshot;
    return sync && (waits || is_no_save) ? SaveKind::kSync : SaveKind::kRdb;
  }
  if (rewrite) return snapshot || sync ? SaveKind::kUnknown : SaveKind::kAof;
  if (sync) return SaveKind::kSync;
  return snapshot ? SaveKind::kRdb : SaveKind::kUnknown;
}

bool is_forkless(const Info& info, bool running) {
  const std::string_view type =
      info.text(running ? "rdb_current_bgsave_type" : "rdb_last_bgsave_type");
  return !type.empty() && type != "none" && type != "fork";
}

int forks_between(const ServerPoll& before, const ServerPoll& after) {
  if (const auto forks = rise(before, after, "total_forks")) return bounded_count(*forks);
  // Before Redis 6.2 there is no count, but two forks hardly ever take the same microseconds.
  const std::optional<double> latest = after.info.number("latest_fork_usec");
  return latest > 0 && latest != before.info.number("latest_fork_usec") ? 1 : 0;
}

int forkless_saves_between(const ServerPoll& before, const ServerPoll& after) {
  if (!is_forkless(after.info, after.info.flag("rdb_bgsave_in_progress"))) return 0;
  const int saves = bounded_count(rise(before, after, "rdb_saves").value_or(0));
  return std::max(saves - forks_between(before, after), 0);
}

}  // namespace cowbell::agent
