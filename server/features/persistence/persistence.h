#pragma once

// Everything that keeps a server's data on disk, and the rules between its parts.

#include "server/features/persistence/aof_keeper.h"
#include "server/features/persistence/loading.h"
#include "server/features/persistence/rdb_file.h"
#include "server/features/persistence/saver.h"

namespace cowbell {

class ChangeFeed;
class Clock;
class Config;
class IncomingSnapshot;
class Info;
class Keyspace;
class Shutdown;
struct CallStack;
struct DiskStatus;
struct Hooks;
struct LoadStatus;
struct PersistenceSettings;
struct ScriptStatus;
struct ShutdownRequest;

class Persistence {
 public:
  Persistence(const Clock& clock, Host& host, Config& config, const PersistenceSettings& settings,
              Keyspace& keyspace, const LoadStatus& load_status, DiskStatus& disk_status,
              const ScriptStatus& script_status, const CallStack& calls, ChangeFeed& changes,
              Shutdown& shutdown, Hooks& hooks, Info& info, const Storage& storage,
              Snapshots& snapshots, Loading& loading, ChildSlot& slot, Saver& saver, AofKeeper& aof,
              RdbFile& rdb_file, KeptSnapshots& kept);
  ~Persistence();

  FileSystem& files() const { return storage_.files; }
  Worker& file_worker() const { return storage_.file_worker; }
  Loading& loading() { return loading_; }
  ChildSlot& slot() { return slot_; }
  Saver& saver() { return saver_; }
  AofKeeper& aof() { return aof_; }
  KeptSnapshots& kept() { return kept_; }

  // Claims the files and loads them: whichever of the AOF and the RDB file is the newer.
  Status start(bool keep_expired = false);
  // Empty unless start() loaded the RDB.
  const rdb::Loaded& loaded_at_start() const { return loaded_at_start_; }
  // The replication id of the primary that the data came from, which an AOF does not hold.
  const std::string& followed_id() const { return followed_id_; }
  void set_followed_id(const std::string& id);

  // SAVE.
  Status save();
  // Whether the slot is free, and the data is between commands and so fit to be copied.
  bool may_fork() const;
  // Forks a child of kind kSync that writes an RDB with `aux` added. `around` runs in the child: it
  // sets up a sink, passes it to `write` once, and adds whatever goes before and after. Requires
  // that the slot is free. See ChildSlot::start.
  using Write = FunctionRef<Status(ByteSink&)>;
  Status fork_snapshot(const rdb::AuxFields& aux, bool for_valkey, SnapshotContent content,
                       std::span<const int> kept, const std::function<Status(Write write)>& around,
                       ChildSlot::Done done);

  // Whether the settings promise that anything outlives the process.
  bool stores() const;
  std::unique_ptr<IncomingSnapshot> receive_snapshot(bool prefers_memory);
  // The steps of DataSwap. `copy` holds the new data, and saves writing it again.
  void before_replacing_data();
  void after_replacing_data(IncomingSnapshot* copy, const rdb::Loaded& loaded);
  // In place of that, with no data in memory. If the files cannot be loaded, the server stops.
  void go_back_to_files();
  Status load_aof(aof::Folder& folder);
  void loaded_from(const std::string& path);

  // A restart would bring back data that has been replaced, or lack writes that the log lost.
  bool files_are_behind() const { return aof_.withholds_replies() || saver_.is_behind(); }
  // Set while the files cannot keep up with the data as the settings promise.
  std::optional<std::string> why_not_storing() const;

  // Starts the saves and rewrites that the rules call for.
  void tick();
  // Collects what the child and the AOF threads have done, and sets the error for writes.
  void poll();

 private:
  Status load();
  Status load_rdb(const std::string& path);
  Status unless_out_of_room(const Status& turned_on);
  Status apply_aof_settings();
  Status stop(const ShutdownRequest& request);
  // After FLUSHALL, so that a restart does not bring the keys back.
  void flushed_all();
  void count_kept_snapshots();
  void record_followed_id();
  void update_disk_error();

  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  const LoadStatus& load_status_;
  DiskStatus& disk_status_;
  const ScriptStatus& script_status_;
  const CallStack& calls_;
  ChangeFeed& changes_;
  Shutdown& shutdown_;
  Storage storage_;
  Snapshots& snapshots_;
  Loading& loading_;
  ChildSlot& slot_;
  Saver& saver_;
  AofKeeper& aof_;
  RdbFile& rdb_file_;
  KeptSnapshots& kept_;
  rdb::Loaded loaded_at_start_;
  std::string followed_id_;
  std::string recorded_id_;
  bool keeps_expired_ = false;
  int64_t count_kept_at_ms_ = 0;
  bool started_ = false;
};

}  // namespace cowbell
