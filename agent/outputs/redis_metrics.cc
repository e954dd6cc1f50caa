#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "agent/model/server_figures.h"
#include "agent/outputs/metrics.h"
#include "agent/outputs/redis_fields.h"
#include "agent/outputs/scrape.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

// Empty databases are listed too, up to this many.
constexpr int64_t kMostEmptyDatabases = 256;

std::optional<double> number_or_status(const Info& info, std::string_view field) {
  const std::string_view text = info.text(field);
  if (text == "ok" || text == "up") return 1;
  if (text == "err" || text == "down") return 0;
  return info.number(field);
}

Labels labels_from(const Info& info, std::initializer_list<const char*> fields) {
  Labels labels;
  for (const char* field : fields) labels.emplace_back(field, info.text(field));
  return labels;
}

void export_redis_server(const ServerPoll& poll, Scrape& scrape) {
  const Info& info = poll.info;
  for (const auto& [field, series] : kRedisGauges) {
    scrape.gauge(fmt::format("redis_{}", series), fmt::format("INFO's {}.", field), {},
                 number_or_status(info, field));
  }
  for (const auto& [field, series] : kRedisCounters) {
    scrape.counter(fmt::format("redis_{}", series), fmt::format("INFO's {}.", field), {},
                   info.number(field));
  }
  Labels identity = labels_from(info, {"maxmemory_policy", "os", "process_id", "redis_build_id",
                                       "redis_version", "role", "run_id", "tcp_port"});
  identity.emplace_back("redis_mode", info.mode());
  scrape.gauge("redis_instance_info", "The server's identity.", identity, 1);
  scrape.gauge("redis_latest_fork_seconds", "The latest fork, as the server timed it.", {},
               divided(info.number("latest_fork_usec"), 1e6));
  if (const std::optional<double> uptime = info.number("uptime_in_seconds")) {
    const int64_t now_seconds = poll.unix_ms / 1000;
    scrape.gauge("redis_start_time_seconds", "When the server started.", {},
                 static_cast<double>(now_seconds) - *uptime);
  }
  for (const auto& [series, name] : {std::pair{"redis_config_maxmemory", "maxmemory"},
                                     {"redis_config_maxclients", "maxclients"},
                                     {"redis_config_io_threads", "io-threads"}}) {
    scrape.gauge(series, "The setting's value.", {}, parse_double(setting(poll, name)));
  }
}

void export_redis_databases(const ServerPoll& poll, Scrape& scrape) {
  std::map<std::string, Info> databases;
  const int64_t count =
      poll.info.mode() == "cluster" ? 1 : parse_int64(setting(poll, "databases")).value_or(16);
  for (int64_t index = 0; index < std::min(count, kMostEmptyDatabases); ++index) {
    databases[std::to_string(index)] = Info::parse_pairs("keys=0,expires=0");
  }
  for (Info::Row& row : poll.info.numbered_rows("db")) databases[row.name] = std::move(row.values);
  for (const auto& [index, values] : databases) {
    const Labels labels{{"db", "db" + index}};
    scrape.gauge("redis_db_keys", "Keys in a database.", labels, values.number("keys"));
    scrape.gauge("redis_db_keys_expiring", "Those with a TTL.", labels, values.number("expires"));
    scrape.gauge("redis_db_avg_ttl_seconds", "Their mean time to live.", labels,
                 divided(values.number("avg_ttl"), 1e3));
  }
}

// So that the limit on series leaves out the least used.
std::vector<Info::Row> busiest_first(std::vector<Info::Row> rows, std::string_view count) {
  if (rows.size() <= Scrape::kMostSeriesOfAName) return rows;
  std::partial_sort(rows.begin(), rows.begin() + Scrape::kMostSeriesOfAName, rows.end(),
                    [&](const Info::Row& left, const Info::Row& right) {
                      return left.values.integer(count) > right.values.integer(count);
                    });
  return rows;
}

void export_redis_commands(const Info& info, Scrape& scrape) {
  for (const auto& [command, stats] : busiest_first(info.rows("cmdstat_"), "calls")) {
    const Labels labels{{"cmd", command}};
    scrape.counter("redis_commands_total", "Calls of a command.", labels, stats.number("calls"));
    scrape.counter("redis_commands_duration_seconds_total", "Time in a command.", labels,
                   divided(stats.number("usec"), 1e6));
    scrape.counter("redis_commands_failed_calls_total", "Calls that ran and failed.", labels,
                   stats.number("failed_calls"));
    scrape.counter("redis_commands_rejected_calls_total", "Calls that were refused.", labels,
                   stats.number("rejected_calls"));
    const Info percentiles = Info::parse_pairs(info.text("latency_percentiles_usec_" + command));
    Scrape::Quantiles quantiles;
    for (const auto& [name, text] : percentiles.fields()) {
      const std::optional<double> percent = parse_double(name.substr(name.empty() ? 0 : 1));
      const std::optional<double> value = parse_double(text);
      if (percent && value) quantiles.emplace_back(*percent, *value);
    }
    if (quantiles.empty()) continue;
    std::sort(quantiles.begin(), quantiles.end());
    scrape.summary("redis_latency_percentiles_usec", "Percentiles of a command's time.", labels,
                   quantiles, stats.integer("calls").value_or(0), stats.number("usec").value_or(0));
  }
  for (const auto& [error, stats] : busiest_first(info.rows("errorstat_"), "count")) {
    scrape.counter("redis_errors_total", "Error replies by their first word.", {{"err", error}},
                   stats.number("count"));
  }
}

void export_redis_slowness(const ServerPoll& poll, Scrape& scrape) {
  if (poll.slowlog_length) {
    const SlowCommand last = poll.slow_commands.empty() ? SlowCommand() : poll.slow_commands[0];
    scrape.gauge("redis_slowlog_length", "Entries in the slow log.", {}, poll.slowlog_length);
    scrape.gauge("redis_slowlog_last_id", "The newest one's id.", {}, last.id);
    scrape.gauge("redis_last_slow_execution_duration_seconds", "The newest one's time.", {},
                 static_cast<double>(last.duration_us) / 1e6);
  }
  for (const LatencySpike& spike : poll.latency_spikes) {
    const Labels labels{{"event_name", spike.event}};
    scrape.gauge("redis_latency_spike_last", "When an event last spiked.", labels,
                 spike.unix_seconds);
    scrape.gauge("redis_latency_spike_duration_seconds", "How long that took.", labels,
                 static_cast<double>(spike.duration_ms) / 1e3);
  }
}

void export_redis_replication(const Info& info, Scrape& scrape) {
  std::set<Labels> seen;
  for (const Info::Row& row : info.numbered_rows("slave")) {
    Labels labels = labels_from(row.values, {"ip", "port", "state"});
    for (auto& label : labels) label.first.insert(0, "slave_");
    if (!seen.insert(labels).second) continue;
    scrape.gauge("redis_connected_slave_offset_bytes", "A replica's acknowledged offset.", labels,
                 row.values.number("offset"));
    scrape.gauge("redis_connected_slave_lag_seconds", "Time since a replica acknowledged.", labels,
                 row.values.number("lag"));
  }
  if (info.text("role") != "slave") return;
  Labels primary = labels_from(info, {"master_host", "master_port"});
  for (const auto& [field, series] : {RedisField{"master_link_status", "master_link_up"},
                                      {"master_last_io_seconds_ago"},
                                      {"master_sync_in_progress"},
                                      {"slave_repl_offset"}}) {
    scrape.gauge(fmt::format("redis_{}", series), fmt::format("INFO's {}.", field), primary,
                 number_or_status(info, field));
  }
  primary.emplace_back("read_only", info.text("slave_read_only"));
  scrape.gauge("redis_slave_info", "The replica's primary.", primary, 1);
}

}  // namespace

void export_redis_metrics(const ServerPoll& poll, Scrape& scrape) {
  export_redis_server(poll, scrape);
  export_redis_databases(poll, scrape);
  export_redis_commands(poll.info, scrape);
  export_redis_slowness(poll, scrape);
  export_redis_replication(poll.info, scrape);
}

}  // namespace cowbell::agent
