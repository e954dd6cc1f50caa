#include "server/core/core_info.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "common/clock.h"
#include "common/kernel.h"
#include "common/version.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/server_state.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {
namespace {

std::string_view policy_name(EvictionPolicy policy) {
  constexpr std::array<std::string_view, 8> kNames{
      "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
      "allkeys-lru",  "allkeys-lfu",  "allkeys-random",  "noeviction"};
  return kNames[static_cast<size_t>(policy)];
}

std::string percentage(size_t part, size_t whole) {
  return fmt::format("{:.2f}%", 100.0 * double(part) / double(std::max<size_t>(whole, 1)));
}

std::string idle_histogram(const EvictionStats& stats) {
  std::string text;
  uint64_t keys = 0;
  for (size_t bucket = 0; bucket < EvictionStats::kIdleBounds.size(); ++bucket) {
    keys += stats.by_idle_time[bucket];
    text += fmt::format("{}={},", EvictionStats::kIdleBounds[bucket], keys);
  }
  return text + fmt::format("inf={},sum={}", stats.keys(), stats.idle_seconds);
}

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

MemoryUse MemoryUse::of(const Services& services) {
  const Keyspace& keyspace = services.keyspace;
  size_t tables = 0;
  for (int number = 0; number < keyspace.database_count(); ++number) {
    tables += keyspace.database(number).table().bytes();
  }
  const ServerState& state = services.state;
  return {keyspace.heap().used_bytes(),
          tables,
          services.clients.buffer_bytes(),
          state.replica_buffer_bytes,
          state.backlog_bytes,
          state.aof_buffer_bytes};
}

size_t resident_bytes(const Services& services) {
  const std::string status =
      read_file(services.state.kernel_root + "/proc/self/status").value_or("");
  return number_after(status, "VmRSS:").value_or(0) * 1024;
}

CoreInfo::CoreInfo(Services& services) : services_(services) {
  Info& info = services.info;
  info.add(InfoSection::kServer, [this](InfoText& text) { write_server(text); });
  info.add(InfoSection::kClients, [this](InfoText& text) { write_clients(text); });
  info.add(InfoSection::kMemory, [this](InfoText& text) { write_memory(text); });
  info.add(InfoSection::kStats, [this](InfoText& text) {
    write_traffic(text);
    write_life_cycle(text);
  });
  info.add(InfoSection::kCpu, [](InfoText& text) {
    write_cpu_use(text, RUSAGE_SELF, "");
    write_cpu_use(text, RUSAGE_CHILDREN, "_children");
    write_cpu_use(text, RUSAGE_THREAD, "_main_thread");
  });
  info.add(InfoSection::kErrorStats, [this](InfoText& text) {
    for (const auto& [code, count] : services_.stats.errors_by_code) {
      text.field("errorstat_" + code, fmt::format("count={}", count));
    }
  });
  info.add(InfoSection::kCluster, [](InfoText& text) { text.field("cluster_enabled", 0); });
  info.add(InfoSection::kKeyspace, [this](InfoText& text) { write_keyspace(text); });

  recent_.fill(totals());
  services.hooks.tick.add([this] {
    recent_[ticks_++ % recent_.size()] = totals();
    peak_bytes_ = std::max(peak_bytes_, MemoryUse::of(services_).total());
  });
  services.hooks.stats_reset.add([this] { reset(); });
}

CoreInfo::Totals CoreInfo::totals() const {
  const ServerStats& stats = services_.stats;
  return {services_.clock.monotonic_us(), stats.commands_processed, stats.net_input_bytes,
          stats.net_output_bytes};
}

void CoreInfo::reset() {
  services_.stats = {};
  services_.keyspace.stats() = {};
  services_.keyspace.lazy_free().reset_stats();
  services_.keyspace.heap().reset_peak();
  services_.evictor.reset_stats();
  services_.expirer.stats() = {};
  for (const KnownCommand& command : services_.commands.all()) command.stats = {};
  recent_.fill(totals());
  peak_bytes_ = 0;
}

void CoreInfo::write_server(InfoText& text) const {
  utsname system{};
  uname(&system);
  std::array<char, PATH_MAX> program{};
  const ssize_t program_size = readlink("/proc/self/exe", program.data(), program.size());
  const int64_t uptime = (services_.clock.unix_ms() - services_.state.started_unix_ms) / 1000;

  text.field("redis_version", "7.0.15");
  text.field("server_name", "cowbell");
  text.field("cowbell_version", version());
  text.field("redis_mode", "standalone");
  text.field("os", fmt::format("{} {} {}", system.sysname, system.release, system.machine));
  text.field("arch_bits", 64);
  text.field("multiplexing_api", "epoll");
  text.field("process_id", getpid());
  text.field("run_id", services_.state.run_id);
  const int64_t port = services_.settings.network.port;
  text.field("tcp_port", port != 0 ? port : services_.settings.tls.port);
  text.field("server_time_usec", services_.clock.unix_us());
  text.field("uptime_in_seconds", uptime);
  text.field("uptime_in_days", uptime / 86400);
  text.field("hz", services_.state.hz);
  text.field("configured_hz", services_.settings.upkeep.hz);
  text.field("lru_clock", services_.keyspace.access().lru_clock());
  text.field("executable", std::string_view(program.data(), std::max<ssize_t>(program_size, 0)));
  text.field("config_file", services_.config.file());
  text.field("io_threads_active", 0);
}

void CoreInfo::write_clients(InfoText& text) const {
  size_t replicas = 0;
  size_t largest_input = 0;
  size_t largest_output = 0;
  for (const auto& [id, client] : services_.clients.all()) {
    replicas += client->kind == Client::Kind::kReplica ? 1 : 0;
    if (client->link != nullptr)
      largest_input = std::max(largest_input, client->link->input().size());
    largest_output = std::max(largest_output, client->reply.buffer().size());
  }
  text.field("connected_clients", services_.clients.size() - replicas);
  text.field("cluster_connections", 0);
  text.field("maxclients", services_.settings.network.maxclients);
  text.field("client_recent_max_input_buffer", largest_input);
  text.field("client_recent_max_output_buffer", largest_output);
  text.field("blocked_clients", services_.blocking.size() + services_.clients.postponed());
  text.field("clients_in_timeout_table", services_.blocking.timed_size());
}

void CoreInfo::write_memory(InfoText& text) {
  const MemoryUse use = MemoryUse::of(services_);
  const Heap& heap = services_.keyspace.heap();
  const size_t resident = resident_bytes(services_);
  const KeyspaceSettings& settings = services_.settings.keyspace;
  LazyFree& lazy_free = services_.keyspace.lazy_free();
  peak_bytes_ = std::max({peak_bytes_, use.total(), heap.peak_bytes()});
  const auto ratio = [](size_t over, size_t under) {
    return under == 0 ? 1.0 : double(over) / double(under);
  };

  text.bytes("used_memory", use.total());
  text.bytes("used_memory_rss", resident);
  text.bytes("used_memory_peak", peak_bytes_);
  text.field("used_memory_peak_perc", percentage(use.total(), peak_bytes_));
  text.field("used_memory_overhead", use.overhead());
  text.field("used_memory_startup", 0);
  text.field("used_memory_dataset", use.dataset());
  text.field("used_memory_dataset_perc", percentage(use.dataset(), use.total()));
  text.field("allocator_allocated", use.heap);
  text.field("allocator_active", heap.resident_bytes());
  text.field("allocator_resident", heap.resident_bytes());
  text.bytes("total_system_memory", physical_memory_bytes());
  text.bytes("maxmemory", settings.maxmemory);
  text.field("maxmemory_policy", policy_name(settings.maxmemory_policy));
  text.field("allocator_frag_ratio", ratio(heap.resident_bytes(), use.heap), 2);
  text.field("allocator_frag_bytes", heap.resident_bytes() - use.heap);
  text.field("mem_fragmentation_ratio", ratio(resident, use.total()), 2);
  text.field("mem_fragmentation_bytes", int64_t(resident) - int64_t(use.total()));
  text.field("mem_not_counted_for_evict",
             use.total() - std::min(use.total(), services_.evictor.counted_bytes()));
  text.field("mem_replication_backlog", use.backlog);
  text.field("mem_total_replication_buffers", use.backlog + use.replicas);
  text.field("mem_clients_slaves", use.replicas);
  text.field("mem_clients_normal", use.normal_clients);
  text.field("mem_aof_buffer", use.aof_buffer);
  text.field("mem_allocator", "cowbell");
  text.field("active_defrag_running", heap.compacting() ? 1 : 0);
  text.field("lazyfree_pending_objects", lazy_free.pending_objects());
  text.field("lazyfree_pending_bytes", lazy_free.pending_bytes());
  text.field("lazyfreed_objects", lazy_free.freed_objects());
  text.field("huge_pages", services_.huge_pages.choice().name());
  text.field("huge_pages_reason", services_.huge_pages.choice().reason);
  text.field("huge_pages_rebuilding", services_.huge_pages.rebuilding() ? 1 : 0);
}

void CoreInfo::write_traffic(InfoText& text) const {
  const ServerStats& stats = services_.stats;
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
}

void CoreInfo::write_life_cycle(InfoText& text) const {
  const KeyspaceStats& keys = services_.keyspace.stats();
  const Expirer::Stats& expiry = services_.expirer.stats();
  const EvictionStats& eviction = services_.evictor.stats();
  const size_t overdue = services_.expirer.estimate_overdue_keys();
  const size_t timed = std::max<size_t>(services_.keyspace.timed_size(), 1);

  text.field("keyspace_hits", keys.hits);
  text.field("keyspace_misses", keys.misses);
  text.field("expired_keys", keys.expired_on_access + keys.expired_by_sweep);
  text.field("expired_subkeys", keys.expired_fields);
  text.field("expired_keys_lazy", keys.expired_on_access);
  text.field("expired_keys_active", keys.expired_by_sweep);
  text.field("overdue_keys_estimate", overdue);
  text.field("expiry_lag_milliseconds", keys.expiry_lag_ms);
  text.field("expired_stale_perc", 100.0 * double(overdue) / double(timed), 2);
  text.field("expired_time_cap_reached_count", expiry.ticks_out_of_time);
  text.field("expire_cycle_cpu_milliseconds", expiry.busy_us / 1000);
  text.field("evicted_keys", eviction.keys());
  text.field("evicted_keys_new_data", eviction.by_cause[size_t(EvictionCause::kNewData)]);
  text.field("evicted_keys_lowered_limit", eviction.by_cause[size_t(EvictionCause::kLoweredLimit)]);
  text.field("evicted_keys_overhead", eviction.by_cause[size_t(EvictionCause::kOverhead)]);
  text.field("evicted_bytes", eviction.bytes);
  text.field("eviction_cpu_microseconds", eviction.busy_us);
  const int64_t over_limit_us = services_.evictor.over_limit_us();
  text.field("total_eviction_exceeded_time", (eviction.over_limit_us + over_limit_us) / 1000);
  text.field("current_eviction_exceeded_time", over_limit_us / 1000);
  text.field("evicted_idle_seconds", idle_histogram(eviction));
  text.field("evictable_keys", services_.evictor.evictable_keys());
}

void CoreInfo::write_keyspace(InfoText& text) const {
  for (int number = 0; number < services_.keyspace.database_count(); ++number) {
    const Database& database = services_.keyspace.database(number);
    if (database.size() == 0) continue;
    text.field(fmt::format("db{}", number),
               fmt::format("keys={},expires={},avg_ttl={}", database.size(), database.timed_size(),
                           database.average_ttl_ms()));
  }
}

}  // namespace cowbell
