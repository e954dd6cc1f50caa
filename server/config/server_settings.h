#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace cowbell {

struct OutputLimit {
  int64_t hard_bytes = 0;  // 0 means no limit, here and below.
  int64_t soft_bytes = 0;
  int64_t soft_seconds = 0;
};

// maxmemory-clients.
struct ClientBudget {
  enum class Kind : uint8_t { kAuto, kBytes, kPercent };

  Kind kind = Kind::kAuto;
  int64_t amount = 0;
};

// Named after the directives, here and below.
struct NetworkSettings {
  // A leading '-' marks an address that may be unavailable; "*" and "::*" mean every address.
  std::vector<std::string> bind{"*", "-::*"};
  std::string bind_source_addr;
  int64_t port = 6379;
  int64_t tcp_backlog = 511;
  int64_t tcp_keepalive = 300;
  std::string unixsocket;
  int64_t unixsocketperm = 0;
  bool protected_mode = true;
  int64_t timeout = 0;
  int64_t maxclients = 10000;
  int64_t io_threads = 1;  // Counts the command thread.
  int64_t proto_max_bulk_len = int64_t{512} << 20;
  int64_t client_query_buffer_limit = int64_t{1} << 30;
  OutputLimit normal_output_limit;
  OutputLimit replica_output_limit{256 << 20, 64 << 20, 60};
  OutputLimit pubsub_output_limit{32 << 20, 8 << 20, 60};
  ClientBudget maxmemory_clients;
};

enum class HugePageSetting : uint8_t { kAuto, kNo };

struct UpkeepSettings {
  int64_t hz = 10;
  bool dynamic_hz = true;
  HugePageSetting huge_pages = HugePageSetting::kAuto;
  bool disable_thp = true;
};

}  // namespace cowbell
