#pragma once

// What every snapshot of a server holds besides its keys, on the way out and on the way in.

#include <functional>
#include <string>
#include <vector>

#include "server/formats/rdb/loader.h"
#include "server/formats/snapshot.h"

namespace cowbell {

class Clock;
class Host;
class Keyspace;
struct PersistenceSettings;

class Snapshots {
 public:
  struct Libraries {
    std::function<std::vector<std::string>()> sources;
    // They take the place of all that are loaded.
    std::function<Status(const std::vector<std::string>&)> install;
  };

  Snapshots(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace)
      : clock_(clock), host_(host), settings_(settings), keyspace_(keyspace) {}

  void set_libraries(Libraries libraries) { libraries_ = std::move(libraries); }
  // For an RDB of this instant: the settings, the usual aux fields and the function libraries.
  SnapshotOptions options(bool is_aof_base = false) const;
  Status install_libraries(const std::vector<std::string>& sources) const;
  // Writes and syncs a file while every client waits.
  Status write_in_foreground(const SnapshotOptions& options, FileSystem& files,
                             const std::string& folder, const std::string& name) const;

  Status write_in_foreground(const SnapshotOptions& options, ByteSink& sink) const;

 private:
  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  Libraries libraries_;
};

}  // namespace cowbell
