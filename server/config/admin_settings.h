#pragma once

// Named after the directives.

#include <cstdint>
#include <string>
#include <vector>

#include "common/log.h"

namespace cowbell {

enum class Supervision : uint8_t { kNo, kUpstart, kSystemd, kAuto };

// The bits of shutdown-on-sigterm and shutdown-on-sigint.
enum ShutdownFlag : uint32_t {
  kShutdownSave = 1 << 0,
  kShutdownNoSave = 1 << 1,
  kShutdownNow = 1 << 2,
  kShutdownForce = 1 << 3,
  // Valkey's, which matter only in a cluster.
  kShutdownSafe = 1 << 4,
  kShutdownFailover = 1 << 5,
};

struct ProcessSettings {
  std::string dir = ".";  // Absolute once the process has entered it.
  bool daemonize = false;
  Supervision supervised = Supervision::kNo;
  std::string pidfile;
  std::string logfile;
  log::Level loglevel = log::Level::kNotice;
  bool syslog_enabled = false;
  std::string syslog_ident = "redis";
  uint8_t syslog_facility = 1;  // 0 is "user", and 1 to 8 are "local0" to "local7".
  bool crash_log_enabled = true;
  int64_t shutdown_timeout = 10;
  uint32_t shutdown_on_sigterm = 0;
  uint32_t shutdown_on_sigint = 0;
};

enum class Gate : uint8_t { kNo, kYes, kLocal };
enum class DefaultChannels : uint8_t { kAll, kNone };

// A line that only the ACL feature can check.
struct DeferredLine {
  std::vector<std::string> values;
  std::string origin;  // Such as "redis.conf:12", for messages.
};

struct SecuritySettings {
  std::string requirepass;
  std::string aclfile;
  int64_t acllog_max_len = 128;
  DefaultChannels acl_pubsub_default = DefaultChannels::kNone;
  Gate enable_protected_configs = Gate::kNo;
  Gate enable_debug_command = Gate::kNo;
  Gate enable_module_command = Gate::kNo;
  // Whatever it says, every payload is checked in full.
  uint8_t sanitize_dump_payload = 1;
  std::vector<DeferredLine> users;
  std::vector<DeferredLine> renamed_commands;
};

enum class ClientCertificates : uint8_t { kNo, kYes, kOptional };

// Each directive's name starts with "tls-".
struct TlsSettings {
  int64_t port = 0;
  std::string cert_file;
  std::string key_file;
  std::string key_file_pass;
  std::string client_cert_file;
  std::string client_key_file;
  std::string client_key_file_pass;
  std::string dh_params_file;
  std::string ca_cert_file;
  std::string ca_cert_dir;
  ClientCertificates auth_clients = ClientCertificates::kYes;
  std::string protocols;
  std::string ciphers;
  std::string ciphersuites;
  bool prefer_server_ciphers = false;
  bool session_caching = true;
  int64_t session_cache_size = 20480;
  int64_t session_cache_timeout = 300;
};

// The bits of notify-keyspace-events. The others are the classes of KeyEvent.
inline constexpr uint32_t kNotifyKeyspace = 1 << 12;
inline constexpr uint32_t kNotifyKeyevent = 1 << 13;

enum class EndpointType : uint8_t { kIp, kHostname, kUnknown };

// Each directive's name starts with "cluster-".
struct ClusterSettings {
  bool single_shard = false;
  std::string announce_ip;
  std::string announce_hostname;
  int64_t announce_port = 0;
  int64_t announce_tls_port = 0;
  EndpointType preferred_endpoint_type = EndpointType::kIp;
};

struct CommandSettings {
  int64_t busy_reply_threshold = 5000;
  int64_t script_max_memory = int64_t{512} << 20;
  uint32_t notify_keyspace_events = 0;
  int64_t tracking_table_max_keys = 1000000;
  int64_t slowlog_log_slower_than = 10000;
  int64_t slowlog_max_len = 128;
  int64_t slowlog_entry_max_argc = 32;
  int64_t slowlog_entry_max_string_len = 128;
  int64_t commandlog_request_larger_than = 1 << 20;
  int64_t commandlog_large_request_max_len = 128;
  int64_t commandlog_reply_larger_than = 1 << 20;
  int64_t commandlog_large_reply_max_len = 128;
  int64_t stream_idmp_duration = 100;
  int64_t stream_idmp_maxsize = 100;
  bool import_mode = false;
  int64_t latency_monitor_threshold = 0;
  bool latency_tracking = true;
  std::vector<double> latency_tracking_info_percentiles{50, 99, 99.9};
};

}  // namespace cowbell
