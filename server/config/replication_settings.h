#pragma once

#include <cstdint>
#include <string>

namespace cowbell {

struct PrimaryAddress {
  std::string host;  // Empty on a primary.
  int64_t port = 0;

  bool operator==(const PrimaryAddress&) const = default;
};

enum class DisklessLoad : uint8_t { kDisabled, kOnEmptyDb, kSwapDb };
// kAuto: under systemd or Sentinel.
enum class RecoverFromReplicas : uint8_t { kAuto, kYes, kNo };

// Named after the directives.
struct ReplicationSettings {
  PrimaryAddress replicaof;
  std::string masteruser;
  std::string masterauth;
  bool tls_replication = false;
  bool replica_read_only = true;
  bool replica_serve_stale_data = true;
  bool replica_ignore_maxmemory = true;
  bool replica_lazy_flush = true;
  bool replica_announced = true;
  int64_t replica_priority = 100;
  std::string replica_announce_ip;
  int64_t replica_announce_port = 0;
  bool repl_diskless_sync = true;
  int64_t repl_diskless_sync_delay = 5;
  int64_t repl_diskless_sync_max_replicas = 0;
  DisklessLoad repl_diskless_load = DisklessLoad::kDisabled;
  int64_t repl_ping_replica_period = 10;
  int64_t repl_timeout = 60;
  int64_t repl_backlog_size = 1 << 20;
  int64_t repl_backlog_ttl = 3600;
  int64_t min_replicas_to_write = 0;
  int64_t min_replicas_max_lag = 10;
  RecoverFromReplicas recover_from_replicas = RecoverFromReplicas::kAuto;  // Not Redis's.
};

}  // namespace cowbell
