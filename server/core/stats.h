#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace cowbell {

// INFO's counters of traffic and errors. CONFIG RESETSTAT clears them.
struct ServerStats {
  uint64_t connections_received = 0;
  uint64_t connections_rejected = 0;
  uint64_t commands_processed = 0;
  uint64_t net_input_bytes = 0;
  uint64_t net_output_bytes = 0;
  uint64_t reads = 0;
  uint64_t writes = 0;
  uint64_t threaded_reads = 0;  // Those of the two above that I/O threads did.
  uint64_t threaded_writes = 0;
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
