#pragma once

// Snapshots that were set aside instead of being lost. Each is an RDB file beside the server's own,
// named kept-TIME-REASON-NAME, so the folder is the only record and an operator may delete them.

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/formats/io/file_system.h"

namespace cowbell {

class Clock;

struct KeptSnapshot {
  enum class Reason {
    kFound,     // It stood where the RDB file goes, and this server neither wrote nor loaded it.
    kReplaced,  // It holds data that a full sync or a restore replaced.
  };

  std::string_view reason_name() const { return reason == Reason::kFound ? "found" : "replaced"; }

  std::string name;
  std::string path;  // Of the RDB file, for one that was found and is not yet in the way.
  Reason reason = Reason::kFound;
  int64_t unix_seconds = 0;
  uint64_t bytes = 0;
};

// Any thread may call it. `rdb_path` is the RDB file's.
class KeptSnapshots {
 public:
  KeptSnapshots(const Clock& clock, FileSystem& files) : clock_(clock), files_(files) {}

  // Oldest first. It also brings count() and latest_unix_seconds() up to date.
  std::vector<KeptSnapshot> list(const std::string& rdb_path);
  size_t count() const { return count_; }
  int64_t latest_unix_seconds() const { return latest_unix_seconds_; }

  // Lists the RDB file as found, under the name that set_aside() will give it, and returns that.
  std::string found(const std::string& rdb_path);
  void forget_found(const std::string& rdb_path);
  // Renames a found RDB file. Such files are never deleted.
  Status set_aside(const std::string& rdb_path);
  // Renames a new snapshot. Beyond `most` the oldest are deleted, but never the new one, the
  // largest or `spared`.
  Status add(const std::string& temporary, const std::string& rdb_path, size_t most,
             const std::string& spared);

 private:
  KeptSnapshot next(const std::string& rdb_path, KeptSnapshot::Reason reason);

  const Clock& clock_;
  FileSystem& files_;
  std::mutex mutex_;  // Never held across a call to the disk.
  std::optional<KeptSnapshot> found_;
  std::atomic<size_t> count_ = 0;
  std::atomic<int64_t> latest_unix_seconds_ = 0;
};

}  // namespace cowbell
