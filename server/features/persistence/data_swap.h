#pragma once

// Every way in which the data is replaced as a whole: by a full sync, a restore or a reload.
//
// They share one sequence. The files go on holding the old data until they hold all of the new.
// Until then Persistence::files_are_behind() is true: the AOF acknowledges no write, and a
// replica's link does not count as up. So a crash at any point restarts into data that the server
// had, with every write that it promised to keep.

#include <memory>
#include <optional>
#include <string>

#include "server/formats/rdb/loader.h"

namespace cowbell {

class ChangeFeed;
class Clock;
class IncomingSnapshot;
class Keyspace;
class Persistence;
class Snapshots;
struct Hooks;
struct Settings;

class DataSwap {
 public:
  DataSwap(const Clock& clock, const std::string& kernel_root, const Settings& settings,
           Keyspace& keyspace, ChangeFeed& changes, const Hooks& hooks, const Snapshots& snapshots,
           Persistence& persistence)
      : clock_(clock),
        kernel_root_(kernel_root),
        settings_(settings),
        keyspace_(keyspace),
        changes_(changes),
        hooks_(hooks),
        snapshots_(snapshots),
        persistence_(persistence) {}

  // Writes the present data to a kept snapshot, from a child. Call it on each tick until it gives
  // an outcome, and then stop_keeping(). The snapshot named `spared` is not deleted to make room.
  std::optional<Status> keep_old_data(const std::string& spared = "");
  void stop_keeping();

  // Each loads beside the data and then takes its place, so that a bad snapshot loses nothing. If
  // memory runs short on the way the old data is given up early, and after a failure it is then
  // read back from the files.
  Result<rdb::Loaded> replace(IncomingSnapshot& snapshot);
  Result<rdb::Loaded> replace(const std::string& path, bool keep_expired);

  // DEBUG RELOAD and DEBUG LOADAOF.
  struct Reload {
    bool save = true;
    bool flush = true;
    bool merge = false;
    bool keep_expired = false;
  };
  Status reload_rdb(const Reload& how);
  Status reload_aof();

 private:
  class Beside;
  struct Keeping;

  Status start_keeping(const std::string& spared);
  Result<rdb::Loaded> load_beside(ByteSource& source, uint64_t size, bool keep_expired,
                                  IncomingSnapshot* copy);
  void begin();
  void empty_databases(Freeing freeing);

  const Clock& clock_;
  const std::string& kernel_root_;
  const Settings& settings_;
  Keyspace& keyspace_;
  ChangeFeed& changes_;
  const Hooks& hooks_;
  const Snapshots& snapshots_;
  Persistence& persistence_;
  std::shared_ptr<Keeping> keeping_;
  std::optional<uint64_t> kept_at_change_;  // So that a retry does not keep the same data again.
};

}  // namespace cowbell
