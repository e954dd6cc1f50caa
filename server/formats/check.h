#pragma once

// Verifies stored data with the code that loads it, and changes nothing. It keeps the keys but not
// their values, and reads the AOF's commands without running them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.h"
#include "server/formats/io/file_system.h"

namespace cowbell {

struct CheckReport {
  enum class Verdict {
    kSound,
    kTorn,  // It ends as a crash leaves it, which a start repairs.
    kUnusable,
  };

  Verdict verdict = Verdict::kSound;
  bool is_aof = false;
  std::string problem;  // With the file and the offset.
  uint64_t bytes = 0;
  uint64_t commands = 0;
  // Of the RDB, or of the AOF's base if that is one.
  std::optional<int> rdb_version;
  uint64_t keys = 0;
  uint64_t libraries = 0;
  bool checksummed = false;
  std::vector<std::string> modules;  // As rdb::Loaded has them.
};

using CheckProgress = std::function<void(uint64_t done, uint64_t total)>;

// Either may be empty.
struct CheckWatcher {
  std::function<void(Arguments words)> on_command;
  // As in rdb::LoadOptions.
  std::function<void(std::string_view type, std::string_view key, int database)> on_foreign_key;
};

// `path` is an RDB file, an AOF's folder, its manifest, or one file of it. A failure means that it
// could not be examined.
Result<CheckReport> check_stored_data(FileSystem& files, const std::string& path,
                                      const CheckProgress& progress,
                                      const CheckWatcher& watcher = {});

}  // namespace cowbell
