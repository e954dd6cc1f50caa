#pragma once

// Everything that keeps a server's data on disk, and the rules between its parts.

#include "server/features/persistence/aof_keeper.h"
#include "server/features/persistence/loading.h"
#include "server/features/persistence/saver.h"

namespace cowbell {

class ChangeFeed;
class Config;
class Keyspace;
class Shutdown;
struct CallStack;
struct DiskStatus;
struct Hooks;
struct LoadStatus;
struct PersistenceSettings;
struct RoleStatus;
struct ScriptStatus;
struct ShutdownRequest;

class Persistence {
 public:
  Persistence(Config& config, const PersistenceSettings& settings, Keyspace& keyspace,
              const LoadStatus& load_status, DiskStatus& disk_status,
              const ScriptStatus& script_status, const RoleStatus& role, const CallStack& calls,
              ChangeFeed& changes, Shutdown& shutdown, Hooks& hooks, const Storage& storage,
              Snapshots& snapshots, Loading& loading, ChildSlot& slot, Saver& saver,
              AofKeeper& aof);
  ~Persistence();

  FileSystem& files() const { return storage_.files; }
  Worker& file_worker() const { return storage_.file_worker; }
  Loading& loading() { return loading_; }
  ChildSlot& slot() { return slot_; }
  Saver& saver() { return saver_; }
  AofKeeper& aof() { return aof_; }

  // Claims the files and loads them: the AOF if it is on and exists, and otherwise the RDB.
  Status start(bool keep_expired = false);
  // Empty unless start() loaded the RDB.
  const rdb::Loaded& loaded_at_start() const { return loaded_at_start_; }

  // Whether the slot is free, and the data is between commands and so fit to be copied.
  bool may_fork() const;
  // Forks a child of kind kSync that writes an RDB with `aux` added. `around` runs in the child: it
  // sets up a sink, passes it to `write` once, and adds whatever goes before and after. Requires
  // that the slot is free. See ChildSlot::start.
  using Write = FunctionRef<Status(ByteSink&)>;
  Status fork_snapshot(const rdb::AuxFields& aux, bool for_valkey, std::span<const int> kept,
                       const std::function<Status(Write write)>& around, ChildSlot::Done done);

  // For DEBUG RELOAD and DEBUG LOADAOF. reload_rdb() does not save first.
  Status reload_rdb(bool flush_first, bool overwrite);
  Status reload_aof();

  // Starts the saves and rewrites that the rules call for.
  void tick();
  // Collects what the child and the AOF threads have done, and sets the error for writes.
  void poll();

 private:
  Status load(bool keep_expired);
  Status apply_aof_settings();
  Status stop(const ShutdownRequest& request);
  // After FLUSHALL, so that a restart does not bring the keys back.
  void flushed_all();
  void empty_databases();
  void update_disk_error();

  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  const LoadStatus& load_status_;
  DiskStatus& disk_status_;
  const ScriptStatus& script_status_;
  const RoleStatus& role_;
  const CallStack& calls_;
  ChangeFeed& changes_;
  Shutdown& shutdown_;
  Storage storage_;
  Snapshots& snapshots_;
  Loading& loading_;
  ChildSlot& slot_;
  Saver& saver_;
  AofKeeper& aof_;
  rdb::Loaded loaded_at_start_;
  bool started_ = false;
};

}  // namespace cowbell
