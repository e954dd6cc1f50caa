#pragma once

// The facts about features that decide which commands may run and which replies may go. Each struct
// has one writer, named above it. Everything else is given it as const.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace cowbell {

// Written by Loading.
struct LoadStatus {
  bool loading = false;
};

// Written by Persistence.
struct DiskStatus {
  std::string error;  // The reply to writes while saves or the AOF fail, and otherwise empty.
};

// Written by Scripts.
struct ScriptStatus {
  // The reply to other clients while a script is past busy-reply-threshold, and otherwise empty.
  std::string busy_error;
};

// Written by PrimaryLink.
struct RoleStatus {
  bool is_replica = false;
  bool link_up = false;
};

// Written by CrashRecovery.
struct RecoveryStatus {
  std::string error;  // The reply to clients while a restarted primary looks for its lost writes.
};

// The replication stream. Written by Replicas.
struct StreamStatus {
  int64_t offset = 0;
  bool too_few_replicas = false;  // For min-replicas-to-write.
  size_t backlog_bytes = 0;       // Counts against maxmemory.
  size_t buffer_bytes = 0;        // Not yet sent to replicas. Does not count against maxmemory.
};

// How far the AOF has come, which is what replies wait for. Positions only ever grow, across
// rewrites and while the AOF is turned off. Written by AppendLog, on the command thread.
struct WriteLog {
  uint64_t appended = 0;
  // What may be acknowledged: written to the kernel, and under `always` synced.
  uint64_t acknowledged = 0;
  // What would outlast a power cut. Nothing while the AOF is off, or its files lack earlier writes.
  std::optional<uint64_t> synced;
  // Under `always`, so that nobody reads a value that a power cut could take back.
  bool holds_readers = false;
  // The buffer is at its bound. Writes wait until Clients::resume_postponed() is called.
  bool full = false;
  size_t buffer_bytes = 0;  // Appended but not yet written.
};

struct ServerStatus {
  LoadStatus load;
  RoleStatus role;
  RecoveryStatus recovery;
  StreamStatus stream;
  WriteLog write_log;
  DiskStatus disk;
  ScriptStatus script;
};

}  // namespace cowbell
