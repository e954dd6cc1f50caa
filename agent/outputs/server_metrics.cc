#include <fmt/core.h>

#include <cmath>

#include "agent/model/server_figures.h"
#include "agent/outputs/metrics.h"
#include "agent/outputs/scrape.h"

namespace cowbell::agent {
namespace {

void export_persistence(const ServerPoll& poll, Scrape& scrape) {
  const Info& info = poll.info;
  if (const auto keys = info.number("current_save_keys_total"); child_running(info) && keys > 0) {
    scrape.gauge("cowbell_save_progress_ratio", "Share of the keys that the child has written.", {},
                 divided(info.number("current_save_keys_processed"), *keys));
  }
  scrape.gauge("cowbell_save_scheduled", "Whether the server has save points.", {},
               saves_scheduled(poll));
  scrape.gauge("cowbell_save_overdue_seconds", "How long ago a save point fell due.", {},
               save_overdue_seconds(poll));
  scrape.counter("cowbell_saves_abandoned_total", "Saves that the server gave up.", {},
                 info.number("saves_abandoned"));
  scrape.gauge("cowbell_kept_snapshots", "Snapshots that the server set aside rather than lose.",
               {}, info.number("rdb_kept_snapshots"));
  if (const auto kept_at = info.number("rdb_last_kept_snapshot_time"); kept_at > 0) {
    scrape.gauge("cowbell_last_kept_snapshot_timestamp_seconds", "When it last did so.", {},
                 kept_at);
  }
  scrape.counter("cowbell_fork_failures_total", "Forks that failed.", {},
                 info.number("fork_failures"));
  scrape.gauge("cowbell_aof_unsynced_seconds", "Age of the oldest write that is not on disk.", {},
               divided(info.number("aof_unsynced_milliseconds"), 1e3));
  scrape.gauge("cowbell_aof_unsynced_bytes", "Size of the writes that are not on disk.", {},
               info.number("aof_unsynced_bytes"));
  for (const char* state : {"yes", "no", "host"}) {
    if (info.text("huge_pages").empty()) break;
    scrape.gauge("cowbell_heap_huge_pages", "Whether the heap uses huge pages.", {{"state", state}},
                 info.text("huge_pages") == state);
  }
  scrape.gauge("cowbell_heap_huge_pages_rebuilding", "Whether huge pages are being rebuilt.", {},
               info.number("huge_pages_rebuilding"));
}

void export_idle_times(const Info& info, Scrape& scrape) {
  const Info idle = Info::parse_pairs(info.text("evicted_idle_seconds"));
  Scrape::Buckets buckets;
  for (const char* bound : {"1", "10", "60", "600", "3600", "21600", "86400", "inf"}) {
    const std::optional<int64_t> count = idle.integer(bound);
    if (!count) return;
    buckets.emplace_back(std::strtod(bound, nullptr), *count);
  }
  scrape.histogram("cowbell_evicted_idle_seconds", "How long evicted keys had been idle.", {},
                   buckets, idle.number("sum").value_or(NAN));
}

void export_life_cycle(const Info& info, Scrape& scrape) {
  const auto count = [&](const char* name, const char* help, const char* field, double per = 1) {
    scrape.counter(name, help, {}, divided(info.number(field), per));
  };
  for (const std::string cause : {"new_data", "lowered_limit", "overhead"}) {
    scrape.counter("cowbell_evicted_keys_total", "Evictions by cause.", {{"cause", cause}},
                   info.number("evicted_keys_" + cause));
  }
  for (const std::string path : {"lazy", "active"}) {
    scrape.counter("cowbell_expired_keys_total", "Expiries by path.", {{"path", path}},
                   info.number("expired_keys_" + path));
  }
  count("cowbell_evicted_bytes_total", "Memory that evictions freed.", "evicted_bytes");
  count("cowbell_eviction_cpu_seconds_total", "Time spent evicting.", "eviction_cpu_microseconds",
        1e6);
  count("cowbell_eviction_exceeded_seconds_total", "Time spent over maxmemory.",
        "total_eviction_exceeded_time", 1e3);
  count("cowbell_evicted_clients_total", "Clients dropped for their buffers.", "evicted_clients");
  count("cowbell_expiry_lag_seconds_total", "Time from expiry to removal, summed.",
        "expiry_lag_milliseconds", 1e3);
  count("cowbell_expiry_cpu_seconds_total", "Time spent in active expiry.",
        "expire_cycle_cpu_milliseconds", 1e3);
  // redis_errors_total has no series before the first such reply, so increase() would miss it.
  if (info.number("total_error_replies")) {
    scrape.counter("cowbell_oom_errors_total", "Commands refused with OOM.", {}, oom_errors(info));
  }
  export_idle_times(info, scrape);
  scrape.gauge("cowbell_evictable_keys", "Keys that the policy may evict.", {},
               evictable_keys(info));
  scrape.gauge("cowbell_evictable_keys_ratio", "Their share of all keys.", {},
               evictable_ratio(info));
  scrape.gauge("cowbell_memory_used_ratio", "Share of maxmemory in use.", {},
               memory_used_ratio(info));
  scrape.gauge("cowbell_overdue_keys", "The server's estimate of expired keys it holds.", {},
               info.number("overdue_keys_estimate"));
  scrape.gauge("cowbell_lazyfree_pending_bytes", "Memory waiting to be freed.", {},
               info.number("lazyfree_pending_bytes"));
}

void export_syncs(const TargetState& state, const Info& info, Scrape& scrape) {
  const std::optional<double> offset = info.number("master_repl_offset");
  // Two connections may announce one address, and a scrape may not repeat a series.
  std::map<std::string, double> lags;
  for (const Info::Row& row : info.numbered_rows("slave")) {
    const Info& replica = row.values;
    const std::optional<double> acknowledged = replica.number("offset");
    if (replica.text("state") != "online" || !offset || !acknowledged) continue;
    double& lag = lags[fmt::format("{}:{}", replica.text("ip"), replica.text("port"))];
    lag = std::max(lag, *offset - *acknowledged);
  }
  for (const auto& [replica, lag] : lags) {
    scrape.gauge("cowbell_replica_lag_bytes", "The stream that a replica has not acknowledged.",
                 {{"replica", replica}}, lag);
  }
  for (const auto& [result, field] : {std::pair{"full", "sync_full"},
                                      {"partial", "sync_partial_ok"},
                                      {"partial_denied", "sync_partial_err"}}) {
    scrape.counter("cowbell_syncs_total", "Syncs that replicas asked for.", {{"result", result}},
                   info.number(field));
  }
  if (info.product() == "cowbell" && info.text("role") == "slave") {
    scrape.gauge("cowbell_master_link_stopped", "Whether the link cannot recover by itself.", {},
                 info.flag("master_link_stopped"));
  }
  scrape.gauge("cowbell_full_sync_loop", "Whether replicas keep needing full syncs.", {},
               state.sync_loop.has_value());
  if (!state.sync_loop) return;
  scrape.gauge("cowbell_proposed_backlog_bytes", "A repl-backlog-size that would end the loop.", {},
               state.sync_loop->proposed_backlog_bytes);
  scrape.gauge("cowbell_proposed_replica_buffer_bytes", "A replica buffer that would end the loop.",
               {}, state.sync_loop->proposed_buffer_bytes);
}

}  // namespace

void export_server_metrics(const TargetState& state, const ServerPoll& poll, Scrape& scrape) {
  const Info& info = poll.info;
  scrape.gauge("cowbell_target_info", "The server's product and version.",
               {{"product", std::string(info.product())}, {"version", std::string(info.version())}},
               1);
  export_persistence(poll, scrape);
  export_life_cycle(info, scrape);
  export_syncs(state, info, scrape);
}

}  // namespace cowbell::agent
