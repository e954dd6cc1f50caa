#pragma once

// Reads an AOF's files in order, for the server and for `cowbell check` alike.

#include <span>

#include "server/formats/aof/log_reader.h"
#include "server/formats/io/file_system.h"
#include "server/formats/rdb/loader.h"

namespace cowbell::aof {

struct Replayer {
  Keyspace& keyspace;
  // For a base that is an RDB, or begins with one. Expired keys are always kept.
  rdb::LoadOptions base_options;
  std::function<Status(const rdb::Loaded&)> base_loaded;
  // Each file starts in database 0.
  std::function<void()> file_begins;
  Apply apply;
  std::function<Status(uint64_t done, uint64_t total)> progress;
};

struct Replayed {
  struct Torn {
    std::string name;
    uint64_t size = 0;
    TornTail tail;
  };

  uint64_t bytes = 0;
  uint64_t commands = 0;
  // Only the last file that holds anything can be torn. In any other it is a failure.
  std::optional<Torn> torn;
};

// It changes no file. A failure names the file and the offset.
Result<Replayed> replay(FileSystem& files, const std::string& folder,
                        std::span<const std::string> names, const Replayer& replayer);

}  // namespace cowbell::aof
