#include "server/features/persistence/snapshots.h"

#include "common/clock.h"
#include "common/version.h"
#include "server/config/settings.h"
#include "server/core/host.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

class ForegroundRunner final : public SnapshotRunner {
 public:
  explicit ForegroundRunner(Host& host) : host_(host) {}
  void report(uint64_t /*keys*/) override { host_.keep_alive(); }

 private:
  Host& host_;
};

}  // namespace

SnapshotOptions Snapshots::options(bool is_aof_base) const {
  SnapshotOptions options{
      .aux = {{"redis-ver", kRedisVersion},
              {"redis-bits", "64"},
              {"ctime", std::to_string(clock_.unix_ms() / 1000)},
              {"used-mem", std::to_string(keyspace_.heap().used_bytes())},
              {"aof-base", is_aof_base ? "1" : "0"},
              {"cowbell-ver", version()}},
      .compress = settings_.rdbcompression,
      .checksum = settings_.rdbchecksum,
      .key_delay = settings_.rdb_key_save_delay,
      .for_valkey = settings_.rdb_format == RdbFormat::kValkey,
      .incremental_sync = is_aof_base ? settings_.aof_rewrite_incremental_fsync
                                      : settings_.rdb_save_incremental_fsync,
  };
  if (is_aof_base && !settings_.aof_use_rdb_preamble) {
    options.format = SnapshotOptions::Format::kCommands;
  }
  if (libraries_.sources) options.libraries = libraries_.sources();
  return options;
}

Status Snapshots::install_libraries(const std::vector<std::string>& sources) const {
  if (!libraries_.install) {
    return sources.empty() ? Status() : fail("it holds function libraries, and none can be loaded");
  }
  const Status installed = libraries_.install(sources);
  return installed ? installed
                   : fail("a function library is refused: " + installed.error().message);
}

Status Snapshots::write_in_foreground(const SnapshotOptions& options, FileSystem& files,
                                      const std::string& folder, const std::string& name) const {
  ForegroundRunner runner(host_);
  Status written = write_snapshot_file(keyspace_, options, runner, files, folder, name);
  if (!written) files.remove(folder + "/" + name);
  return written;
}

Status Snapshots::write_in_foreground(const SnapshotOptions& options, ByteSink& sink) const {
  ForegroundRunner runner(host_);
  return write_snapshot(keyspace_, options, runner, sink);
}

}  // namespace cowbell
