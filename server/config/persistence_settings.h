#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cowbell {

struct SaveRule {
  int64_t seconds = 0;
  int64_t changes = 0;
};

enum class AppendFsync : uint8_t { kEverySecond, kAlways, kNo };
enum class RdbFormat : uint8_t { kRedis, kValkey };

// Named after the directives. File names are relative to the working directory, which `dir` sets.
// All but `appendfilename` and `appenddirname` may change at any time between commands.
struct PersistenceSettings {
  std::vector<SaveRule> save{{3600, 1}, {300, 100}, {60, 10000}};
  std::string dbfilename = "dump.rdb";
  bool stop_writes_on_bgsave_error = true;
  bool rdbcompression = true;
  bool rdbchecksum = true;
  bool rdb_save_incremental_fsync = true;
  // Whatever it says, a replica that does not persist keeps no file of a sync.
  bool rdb_del_sync_files = false;
  // For tests: microseconds for each key, or if negative, one microsecond for that many keys.
  int64_t rdb_key_save_delay = 0;
  int64_t key_load_delay = 0;

  bool appendonly = false;
  std::string appendfilename = "appendonly.aof";
  std::string appenddirname = "appendonlydir";
  AppendFsync appendfsync = AppendFsync::kEverySecond;
  bool no_appendfsync_on_rewrite = false;
  int64_t auto_aof_rewrite_percentage = 100;
  int64_t auto_aof_rewrite_min_size = int64_t{64} << 20;
  bool aof_load_truncated = true;
  bool aof_use_rdb_preamble = true;
  bool aof_rewrite_incremental_fsync = true;
  bool aof_timestamp_enabled = false;

  // The rest are not Redis's.
  // Whose format is written for what version 10 cannot hold, such as TTLs on hash fields.
  RdbFormat rdb_format = RdbFormat::kRedis;
  // Writers are held back while this many logged bytes wait for the disk.
  int64_t aof_buffer_limit = int64_t{64} << 20;
  // A child that makes no progress for this many seconds is ended. 0 means never.
  int64_t save_stall_timeout = 300;
  // Whether a child is ended when the cgroup or the host is about to run out of memory.
  bool save_memory_guard = true;
  // How many snapshots of data that a full sync or a restore replaced are kept. 0 takes none.
  int64_t kept_snapshots_max = 3;
};

}  // namespace cowbell
