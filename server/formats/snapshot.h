#pragma once

// Writes all the data, as an RDB or as commands. A forked child may call these.

#include <span>
#include <string>

#include "server/formats/io/file_system.h"
#include "server/formats/rdb/format.h"
#include "server/formats/rdb/snapshot_walk.h"

namespace cowbell {

// All but the first are for `redis-cli --functions-rdb` and the like, and only for an RDB.
enum class SnapshotContent { kAll, kFunctions, kNothing };

struct SnapshotOptions {
  enum class Format { kRdb, kCommands };

  Format format = Format::kRdb;
  rdb::AuxFields aux;
  std::vector<std::string> libraries;
  bool compress = true;
  bool checksum = true;
  int64_t key_delay = 0;
  // Valkey and Redis each have their own format for expiry times on hash fields.
  bool for_valkey = false;
  SnapshotContent content = SnapshotContent::kAll;

  // For a file.
  bool incremental_sync = true;
  // Fail rather than fill the disk, because the AOF needs the last of it more.
  bool spare_the_disk = false;
};

Status write_snapshot(const Keyspace& keyspace, const SnapshotOptions& options,
                      SnapshotRunner& runner, ByteSink& sink);
// Creates the file and syncs it. On failure the caller removes it.
Status write_snapshot_file(const Keyspace& keyspace, const SnapshotOptions& options,
                           SnapshotRunner& runner, FileSystem& files, const std::string& folder,
                           const std::string& name);

// Names for files that are still being written, and that a later start may delete.
std::string temporary_name(uint64_t serial, std::string_view final_name);
// The final name, if this is one.
std::optional<std::string_view> final_name_of(std::string_view temporary);

}  // namespace cowbell
