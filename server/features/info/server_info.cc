#include "server/features/info/server_info.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "common/clock.h"
#include "common/random.h"
#include "common/version.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/stats.h"
#include "server/core/ticker.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

void write_cpu_use(InfoText& text, int whose, std::string_view suffix) {
  rusage usage{};
  getrusage(whose, &usage);
  const auto seconds = [](timeval time) {
    return double(time.tv_sec) + double(time.tv_usec) / 1e6;
  };
  text.field(fmt::format("used_cpu_sys{}", suffix), seconds(usage.ru_stime), 6);
  text.field(fmt::format("used_cpu_user{}", suffix), seconds(usage.ru_utime), 6);
}

}  // namespace

ServerInfo::ServerInfo(const Clock& clock, const Config& config, const Settings& settings,
                       Keyspace& keyspace, ServerStats& stats, const Ticker& ticker,
                       const CommandTable& commands, const Clients& clients,
                       const Blocking& blocking, Hooks& hooks, Info& info)
    : clock_(clock),
      config_(config),
      settings_(settings),
      keyspace_(keyspace),
      stats_(stats),
      ticker_(ticker),
      commands_(commands),
      clients_(clients),
      blocking_(blocking),
      started_unix_ms_(clock.unix_ms()),
      run_id_(secure_random_hex(40)) {
  info.add(InfoSection::kServer, [this](InfoText& text) { write_server(text); });
  info.add(InfoSection::kClients, [this](InfoText& text) { write_clients(text); });
  info.add(InfoSection::kStats, [this](InfoText& text) { write_traffic(text); });
  info.add(InfoSection::kCpu, [](InfoText& text) {
    write_cpu_use(text, RUSAGE_SELF, "");
    write_cpu_use(text, RUSAGE_CHILDREN, "_children");
    write_cpu_use(text, RUSAGE_THREAD, "_main_thread");
  });
  info.add(InfoSection::kErrorStats, [this](InfoText& text) {
    for (const auto& [code, count] : stats_.errors_by_code) {
      text.field("errorstat_" + code, fmt::format("count={}", count));
    }
  });
  info.add(InfoSection::kCluster, [this](InfoText& text) {
    text.field("cluster_enabled", settings_.cluster.single_shard ? 1 : 0);
  });

  recent_.fill(totals());
  hooks.stats_reset.add([this] { reset(); });
}

ServerInfo::Totals ServerInfo::totals() const {
  const ServerStats& stats = stats_;
  return {clock_.monotonic_us(), stats.commands_processed, stats.net_input_bytes,
          stats.net_output_bytes};
}

void ServerInfo::reset() {
  stats_ = {};
  for (const KnownCommand& command : commands_.all()) command.stats = {};
  recent_.fill(totals());
}

void ServerInfo::write_server(InfoText& text) const {
  utsname system{};
  uname(&system);
  std::array<char, PATH_MAX> program{};
  const ssize_t program_size = readlink("/proc/self/exe", program.data(), program.size());
  const int64_t uptime = (clock_.unix_ms() - started_unix_ms_) / 1000;

  text.field("redis_version", kRedisVersion);
  text.field("server_name", "cowbell");
  text.field("cowbell_version", version());
  text.field("redis_mode", settings_.cluster.single_shard ? "cluster" : "standalone");
  text.field("os", fmt::format("{} {} {}", system.sysname, system.release, system.machine));
  text.field("arch_bits", 64);
  text.field("multiplexing_api", "epoll");
  text.field("process_id", getpid());
  text.field("run_id", run_id_);
  const int64_t port = settings_.network.port;
  text.field("tcp_port", port != 0 ? port : settings_.tls.port);
  text.field("server_time_usec", clock_.unix_us());
  text.field("uptime_in_seconds", uptime);
  text.field("uptime_in_days", uptime / 86400);
  text.field("hz", ticker_.hz());
  text.field("configured_hz", settings_.upkeep.hz);
  text.field("lru_clock", keyspace_.access().lru_clock());
  text.field("executable", std::string_view(program.data(), std::max<ssize_t>(program_size, 0)));
  text.field("config_file", config_.file());
  text.field("io_threads_active", settings_.network.io_threads > 1 ? 1 : 0);
}

void ServerInfo::write_clients(InfoText& text) const {
  size_t replicas = 0;
  size_t largest_input = 0;
  size_t largest_output = 0;
  for (const auto& [id, client] : clients_.all()) {
    replicas += client->kind == Client::Kind::kReplica ? 1 : 0;
    if (client->link != nullptr)
      largest_input = std::max(largest_input, client->link->input().size());
    largest_output = std::max(largest_output, client->output_bytes());
  }
  text.field("connected_clients", clients_.size() - replicas);
  text.field("cluster_connections", 0);
  text.field("maxclients", settings_.network.maxclients);
  text.field("client_recent_max_input_buffer", largest_input);
  text.field("client_recent_max_output_buffer", largest_output);
  text.field("blocked_clients", blocking_.size() + clients_.postponed());
  text.field("clients_in_timeout_table", blocking_.timed_size());
}

void ServerInfo::write_traffic(InfoText& text) const {
  const ServerStats& stats = stats_;
  const Totals now = totals();
  const Totals& then = recent_[ticks_ % recent_.size()];
  const double seconds = double(std::max<int64_t>(now.at_us - then.at_us, 100'000)) / 1e6;

  text.field("total_connections_received", stats.connections_received);
  text.field("total_commands_processed", stats.commands_processed);
  text.field("instantaneous_ops_per_sec", uint64_t(double(now.commands - then.commands) / seconds));
  text.field("total_net_input_bytes", stats.net_input_bytes);
  text.field("total_net_output_bytes", stats.net_output_bytes);
  text.field("instantaneous_input_kbps",
             double(now.input_bytes - then.input_bytes) / seconds / 1024, 2);
  text.field("instantaneous_output_kbps",
             double(now.output_bytes - then.output_bytes) / seconds / 1024, 2);
  text.field("rejected_connections", stats.connections_rejected);
  text.field("evicted_clients", stats.evicted_clients);
  text.field("client_query_buffer_limit_disconnections", stats.query_buffer_disconnections);
  text.field("client_output_buffer_limit_disconnections", stats.output_buffer_disconnections);
  text.field("total_error_replies", stats.error_replies);
  text.field("total_reads_processed", stats.reads);
  text.field("total_writes_processed", stats.writes);
  text.field("io_threaded_reads_processed", stats.threaded_reads);
  text.field("io_threaded_writes_processed", stats.threaded_writes);
}

}  // namespace cowbell
