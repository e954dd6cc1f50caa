// Every directive that has an effect. Defaults are the initial values of the settings.

#include <algorithm>
#include <array>

#include "common/kernel.h"
#include "server/config/syntax.h"

namespace cowbell {
namespace {

using namespace syntax;

// Redis takes any number, and uses the nearest that it can.
Syntax frequency(int64_t& hz) {
  Syntax clamped = integer(hz, 0, INT32_MAX);
  clamped.parse = [&hz, parse = clamped.parse](Arguments words) {
    Status status = parse(words);
    hz = std::clamp<int64_t>(hz, 1, 500);
    return status;
  };
  return clamped;
}

// Redis 8 and Valkey each have a name for emptying the server before the load, as `disabled` does.
Syntax diskless_load(DisklessLoad& value) {
  Syntax named = choice(value, {"disabled", "on-empty-db", "swapdb"});
  named.parse = [parse = named.parse](Arguments words) {
    constexpr std::array<std::string_view, 1> kDisabled{"disabled"};
    const std::string word = to_lower(words[0]);
    return parse(word == "flushdb" || word == "flush-before-load" ? Arguments(kDisabled) : words);
  };
  return named;
}

std::vector<Directive> directives_of(NetworkSettings& network) {
  return {
      {"bind", addresses(network.bind)},
      {"bind-source-addr", text(network.bind_source_addr)},
      {"port", integer(network.port, 0, 65535)},
      {"tcp-backlog", integer(network.tcp_backlog, 0, INT32_MAX), kStartOnly},
      {"tcp-keepalive", integer(network.tcp_keepalive, 0, INT32_MAX)},
      {"unixsocket", text(network.unixsocket), kStartOnly},
      {"unixsocketperm", permissions(network.unixsocketperm), kStartOnly},
      {"protected-mode", yes_no(network.protected_mode)},
      {"timeout", integer(network.timeout, 0, INT32_MAX)},
      {"maxclients", integer(network.maxclients, 1, UINT32_MAX)},
      {"io-threads", integer(network.io_threads, 1, 128), kStartOnly},
      {"proto-max-bulk-len", bytes(network.proto_max_bulk_len, 1 << 20)},
      {"client-query-buffer-limit", bytes(network.client_query_buffer_limit, 1 << 20)},
      {"client-output-buffer-limit", output_limits(network)},
      {"maxmemory-clients", client_budget(network.maxmemory_clients)},
  };
}

std::vector<Directive> directives_of(TlsSettings& tls) {
  return {
      {"tls-port", integer(tls.port, 0, 65535)},
      {"tls-cert-file", text(tls.cert_file)},
      {"tls-key-file", text(tls.key_file)},
      {"tls-key-file-pass", text(tls.key_file_pass), kSecret},
      {"tls-client-cert-file", text(tls.client_cert_file)},
      {"tls-client-key-file", text(tls.client_key_file)},
      {"tls-client-key-file-pass", text(tls.client_key_file_pass), kSecret},
      {"tls-dh-params-file", text(tls.dh_params_file)},
      {"tls-ca-cert-file", text(tls.ca_cert_file)},
      {"tls-ca-cert-dir", text(tls.ca_cert_dir)},
      {"tls-auth-clients", choice(tls.auth_clients, {"no", "yes", "optional"})},
      {"tls-protocols", text(tls.protocols)},
      {"tls-ciphers", text(tls.ciphers)},
      {"tls-ciphersuites", text(tls.ciphersuites)},
      {"tls-prefer-server-ciphers", yes_no(tls.prefer_server_ciphers)},
      {"tls-session-caching", yes_no(tls.session_caching)},
      {"tls-session-cache-size", integer(tls.session_cache_size, 0, INT32_MAX)},
      {"tls-session-cache-timeout", integer(tls.session_cache_timeout, 0, INT32_MAX)},
  };
}

std::vector<Directive> directives_of(ProcessSettings& process) {
  return {
      {"dir", directory(process.dir), kGuarded},
      {"daemonize", yes_no(process.daemonize), kStartOnly},
      {"supervised", choice(process.supervised, {"no", "upstart", "systemd", "auto"}), kStartOnly},
      {"pidfile", text(process.pidfile), kStartOnly},
      {"logfile", text(process.logfile), kStartOnly},
      {"loglevel", choice(process.loglevel, {"debug", "verbose", "notice", "warning", "nothing"})},
      {"syslog-enabled", yes_no(process.syslog_enabled), kStartOnly},
      {"syslog-ident", text(process.syslog_ident), kStartOnly},
      {"syslog-facility",
       choice(process.syslog_facility, {"user", "local0", "local1", "local2", "local3", "local4",
                                        "local5", "local6", "local7"}),
       kStartOnly},
      {"crash-log-enabled", yes_no(process.crash_log_enabled)},
      {"shutdown-timeout", integer(process.shutdown_timeout, 0, INT32_MAX)},
      {"shutdown-on-sigterm", shutdown_flags(process.shutdown_on_sigterm)},
      {"shutdown-on-sigint", shutdown_flags(process.shutdown_on_sigint)},
  };
}

std::vector<Directive> directives_of(UpkeepSettings& upkeep) {
  return {
      {"hz", frequency(upkeep.hz)},
      {"dynamic-hz", yes_no(upkeep.dynamic_hz)},
      {"huge-pages", choice(upkeep.huge_pages, {"auto", "no"}), kStartOnly},
      {"disable-thp", yes_no(upkeep.disable_thp), kStartOnly},
  };
}

std::vector<Directive> directives_of(KeyspaceSettings& keyspace) {
  return {
      {"databases", integer(keyspace.databases, 1, 1 << 16), kStartOnly},
      {"maxmemory", bytes(keyspace.maxmemory)},
      {"maxmemory-policy", choice(keyspace.maxmemory_policy,
                                  {kEvictionPolicyNames.begin(), kEvictionPolicyNames.end()})},
      {"maxmemory-samples", integer(keyspace.maxmemory_samples, 1, INT32_MAX)},
      {"maxmemory-eviction-tenacity", integer(keyspace.maxmemory_eviction_tenacity, 0, 100)},
      {"lfu-log-factor", integer(keyspace.lfu_log_factor, 0, INT32_MAX)},
      {"lfu-decay-time", integer(keyspace.lfu_decay_time, 0, INT32_MAX)},
      {"keystats", yes_no(keyspace.keystats)},
      {"repl-hot-keys", yes_no(keyspace.repl_hot_keys)},
      {"active-expire-effort", integer(keyspace.active_expire_effort, 1, 10)},
      {"lazyfree-lazy-eviction", yes_no(keyspace.lazyfree_lazy_eviction)},
      {"lazyfree-lazy-expire", yes_no(keyspace.lazyfree_lazy_expire)},
      {"lazyfree-lazy-server-del", yes_no(keyspace.lazyfree_lazy_server_del)},
      {"lazyfree-lazy-user-del", yes_no(keyspace.lazyfree_lazy_user_del)},
      {"lazyfree-lazy-user-flush", yes_no(keyspace.lazyfree_lazy_user_flush)},
  };
}

std::vector<Directive> directives_of(EncodingLimits& encoding) {
  return {
      {"hash-max-listpack-entries", integer(encoding.hash_max_listpack_entries), 0,
       "hash-max-ziplist-entries"},
      {"hash-max-listpack-value", bytes(encoding.hash_max_listpack_value), 0,
       "hash-max-ziplist-value"},
      {"list-max-listpack-size", integer(encoding.list_max_listpack_size, INT32_MIN, INT32_MAX), 0,
       "list-max-ziplist-size"},
      {"set-max-intset-entries", integer(encoding.set_max_intset_entries)},
      {"set-max-listpack-entries", integer(encoding.set_max_listpack_entries)},
      {"set-max-listpack-value", bytes(encoding.set_max_listpack_value)},
      {"hll-sparse-max-bytes", bytes(encoding.hll_sparse_max_bytes)},
      {"stream-node-max-bytes", bytes(encoding.stream_node_max_bytes)},
      {"stream-node-max-entries", integer(encoding.stream_node_max_entries)},
      {"zset-max-listpack-entries", integer(encoding.zset_max_listpack_entries), 0,
       "zset-max-ziplist-entries"},
      {"zset-max-listpack-value", bytes(encoding.zset_max_listpack_value), 0,
       "zset-max-ziplist-value"},
  };
}

std::vector<Directive> directives_of(PersistenceSettings& persistence) {
  return {
      {"save", save_rules(persistence.save)},
      {"dbfilename",
       plain_name(persistence.dbfilename, "dbfilename can't be a path, just a filename"), kGuarded},
      {"stop-writes-on-bgsave-error", yes_no(persistence.stop_writes_on_bgsave_error)},
      {"rdbcompression", yes_no(persistence.rdbcompression)},
      {"rdb-format", choice(persistence.rdb_format, {"redis", "valkey"})},
      {"rdb-del-sync-files", yes_no(persistence.rdb_del_sync_files)},
      {"rdbchecksum", yes_no(persistence.rdbchecksum), kStartOnly},
      {"rdb-save-incremental-fsync", yes_no(persistence.rdb_save_incremental_fsync)},
      {"rdb-key-save-delay", integer(persistence.rdb_key_save_delay, INT32_MIN, INT32_MAX),
       kUnlisted},
      {"key-load-delay", integer(persistence.key_load_delay, INT32_MIN, INT32_MAX), kUnlisted},
      {"appendonly", yes_no(persistence.appendonly)},
      {"appendfilename",
       plain_name(persistence.appendfilename, "appendfilename can't be a path, just a filename"),
       kStartOnly},
      {"appenddirname",
       plain_name(persistence.appenddirname, "appenddirname can't be a path, just a dirname"),
       kStartOnly},
      {"appendfsync", choice(persistence.appendfsync, {"everysec", "always", "no"})},
      {"no-appendfsync-on-rewrite", yes_no(persistence.no_appendfsync_on_rewrite)},
      {"auto-aof-rewrite-percentage",
       integer(persistence.auto_aof_rewrite_percentage, 0, INT32_MAX)},
      {"auto-aof-rewrite-min-size", bytes(persistence.auto_aof_rewrite_min_size)},
      {"aof-load-truncated", yes_no(persistence.aof_load_truncated)},
      {"aof-use-rdb-preamble", yes_no(persistence.aof_use_rdb_preamble)},
      {"aof-rewrite-incremental-fsync", yes_no(persistence.aof_rewrite_incremental_fsync)},
      {"aof-timestamp-enabled", yes_no(persistence.aof_timestamp_enabled)},
      {"aof-buffer-limit", bytes(persistence.aof_buffer_limit, 1)},
      {"save-stall-timeout", integer(persistence.save_stall_timeout, 0, INT32_MAX)},
      {"save-memory-guard", yes_no(persistence.save_memory_guard)},
      {"kept-snapshots-max", integer(persistence.kept_snapshots_max, 0, 1000)},
  };
}

std::vector<Directive> directives_of(ReplicationSettings& replication) {
  return {
      {"replicaof", primary_address(replication.replicaof), kStartOnly, "slaveof"},
      {"masteruser", text(replication.masteruser), kSecret, "primaryuser"},
      {"masterauth", text(replication.masterauth), kSecret, "primaryauth"},
      {"tls-replication", yes_no(replication.tls_replication)},
      {"replica-read-only", yes_no(replication.replica_read_only), 0, "slave-read-only"},
      {"replica-serve-stale-data", yes_no(replication.replica_serve_stale_data), 0,
       "slave-serve-stale-data"},
      {"replica-ignore-maxmemory", yes_no(replication.replica_ignore_maxmemory), 0,
       "slave-ignore-maxmemory"},
      {"replica-lazy-flush", yes_no(replication.replica_lazy_flush), 0, "slave-lazy-flush"},
      {"replica-announced", yes_no(replication.replica_announced)},
      {"replica-priority", integer(replication.replica_priority, 0, INT32_MAX), 0,
       "slave-priority"},
      {"replica-announce-ip", text(replication.replica_announce_ip), 0, "slave-announce-ip"},
      {"replica-announce-port", integer(replication.replica_announce_port, 0, 65535), 0,
       "slave-announce-port"},
      {"repl-diskless-sync", yes_no(replication.repl_diskless_sync)},
      {"repl-diskless-sync-delay", integer(replication.repl_diskless_sync_delay, 0, INT32_MAX)},
      {"repl-diskless-sync-max-replicas",
       integer(replication.repl_diskless_sync_max_replicas, 0, INT32_MAX)},
      {"repl-diskless-load", diskless_load(replication.repl_diskless_load)},
      {"repl-ping-replica-period", integer(replication.repl_ping_replica_period, 1, INT32_MAX), 0,
       "repl-ping-slave-period"},
      {"recover-from-replicas", choice(replication.recover_from_replicas, {"auto", "yes", "no"})},
      {"repl-timeout", integer(replication.repl_timeout, 1, INT32_MAX)},
      {"repl-backlog-size", bytes(replication.repl_backlog_size, 1, physical_memory_bytes())},
      {"repl-backlog-ttl", integer(replication.repl_backlog_ttl)},
      {"min-replicas-to-write", integer(replication.min_replicas_to_write, 0, INT32_MAX), 0,
       "min-slaves-to-write"},
      {"min-replicas-max-lag", integer(replication.min_replicas_max_lag, 0, INT32_MAX), 0,
       "min-slaves-max-lag"},
  };
}

std::vector<Directive> directives_of(SecuritySettings& security) {
  return {
      {"requirepass", text(security.requirepass), kSecret},
      {"aclfile", text(security.aclfile), kStartOnly},
      {"sanitize-dump-payload", choice(security.sanitize_dump_payload, {"no", "yes", "clients"})},
      {"acllog-max-len", integer(security.acllog_max_len)},
      {"acl-pubsub-default", choice(security.acl_pubsub_default, {"allchannels", "resetchannels"})},
      {"enable-protected-configs",
       choice(security.enable_protected_configs, {"no", "yes", "local"}), kStartOnly},
      {"enable-debug-command", choice(security.enable_debug_command, {"no", "yes", "local"}),
       kStartOnly},
      {"enable-module-command", choice(security.enable_module_command, {"no", "yes", "local"}),
       kStartOnly},
  };
}

std::vector<Directive> directives_of(ClusterSettings& cluster) {
  return {
      {"cluster-single-shard", yes_no(cluster.single_shard)},
      {"cluster-announce-ip", text(cluster.announce_ip)},
      {"cluster-announce-hostname", text(cluster.announce_hostname)},
      {"cluster-announce-port", integer(cluster.announce_port, 0, 65535)},
      {"cluster-announce-tls-port", integer(cluster.announce_tls_port, 0, 65535)},
      {"cluster-preferred-endpoint-type",
       choice(cluster.preferred_endpoint_type, {"ip", "hostname", "unknown-endpoint"})},
  };
}

std::vector<Directive> directives_of(CommandSettings& commands) {
  return {
      {"busy-reply-threshold", integer(commands.busy_reply_threshold), 0, "lua-time-limit"},
      {"script-max-memory", bytes(commands.script_max_memory, 1 << 20)},
      {"notify-keyspace-events", event_classes(commands.notify_keyspace_events)},
      {"tracking-table-max-keys", integer(commands.tracking_table_max_keys)},
      {"slowlog-log-slower-than", integer(commands.slowlog_log_slower_than, -1)},
      {"slowlog-max-len", integer(commands.slowlog_max_len)},
      {"slowlog-entry-max-argc", integer(commands.slowlog_entry_max_argc, 2, INT32_MAX)},
      {"slowlog-entry-max-string-len", bytes(commands.slowlog_entry_max_string_len, 1)},
      {"commandlog-request-larger-than", integer(commands.commandlog_request_larger_than, -1)},
      {"commandlog-large-request-max-len", integer(commands.commandlog_large_request_max_len)},
      {"commandlog-reply-larger-than", integer(commands.commandlog_reply_larger_than, -1)},
      {"commandlog-large-reply-max-len", integer(commands.commandlog_large_reply_max_len)},
      {"stream-idmp-duration", integer(commands.stream_idmp_duration, 1, 86400)},
      {"stream-idmp-maxsize", integer(commands.stream_idmp_maxsize, 1, 10000)},
      {"import-mode", yes_no(commands.import_mode)},
      {"latency-monitor-threshold", integer(commands.latency_monitor_threshold)},
      {"latency-tracking", yes_no(commands.latency_tracking)},
      {"latency-tracking-info-percentiles",
       percentiles(commands.latency_tracking_info_percentiles)},
  };
}

}  // namespace

std::vector<Directive> effective_directives(Settings& settings) {
  std::vector<Directive> all;
  for (const auto& part : {directives_of(settings.network), directives_of(settings.tls),
                           directives_of(settings.process), directives_of(settings.upkeep),
                           directives_of(settings.keyspace), directives_of(settings.encoding),
                           directives_of(settings.persistence), directives_of(settings.replication),
                           directives_of(settings.security), directives_of(settings.commands),
                           directives_of(settings.placement), directives_of(settings.cluster)}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace cowbell
