#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace cowbell {

enum class PauseScope : uint8_t { kNone, kWrites, kAll };

// Conditions of the whole server that decide which commands may run.
struct ServerState {
  bool loading = false;
  // While a script has outrun its time: the error for commands that must not interrupt it.
  std::string busy_error;
  // While saves or the log fail: the error for writes.
  std::string disk_error;
  bool is_replica = false;
  bool primary_link_up = false;
  bool too_few_replicas = false;
  int64_t replication_offset = 0;
  PauseScope paused = PauseScope::kNone;  // Set by Pauses.
  uint32_t command_observers = 0;         // Monitors and tracking clients.
  // As of the start of the command from a client that is now running.
  bool out_of_memory = false;
  // Changes to the data since start-up. Save rules count these.
  uint64_t changes = 0;
  int64_t started_unix_ms = 0;
  int64_t hz = 0;
  // Memory outside the heap and the clients' buffers. Only the backlog counts against maxmemory.
  size_t backlog_bytes = 0;
  size_t replica_buffer_bytes = 0;
  size_t aof_buffer_bytes = 0;
  std::string run_id;
  // The folder that holds /proc and /sys: "" on a real host.
  std::string kernel_root;
};

// What CONFIG RESETSTAT clears.
struct ServerStats {
  uint64_t connections_received = 0;
  uint64_t connections_rejected = 0;
  uint64_t commands_processed = 0;
  uint64_t net_input_bytes = 0;
  uint64_t net_output_bytes = 0;
  uint64_t reads = 0;
  uint64_t writes = 0;
  uint64_t evicted_clients = 0;
  uint64_t query_buffer_disconnections = 0;
  uint64_t output_buffer_disconnections = 0;
  uint64_t error_replies = 0;
  std::map<std::string, uint64_t, std::less<>> errors_by_code;

  void count_error(std::string_view message);
  // For an error that was counted inside a script, and is about to be counted as the script's.
  void uncount_error(std::string_view message);
};

}  // namespace cowbell
