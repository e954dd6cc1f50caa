#pragma once

// Everything that keeps a server's data on disk, and the rules between its parts.

#include "server/features/persistence/aof_keeper.h"
#include "server/features/persistence/loading.h"
#include "server/features/persistence/migration_links.h"
#include "server/features/persistence/saver.h"

namespace cowbell {

struct ShutdownRequest;

class Persistence {
 public:
  Persistence(Services& services, const Storage& storage);
  ~Persistence();

  FileSystem& files() const { return storage_.files; }
  Worker& file_worker() const { return storage_.file_worker; }
  Snapshots& snapshots() { return snapshots_; }
  Loading& loading() { return loading_; }
  ChildSlot& slot() { return slot_; }
  Saver& saver() { return saver_; }
  AofKeeper& aof() { return aof_; }
  MigrationLinks& migration_links() { return migration_links_; }

  // Claims the files and loads them: the AOF if it is on and exists, and otherwise the RDB.
  Status start(bool keep_due_keys = false);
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

  // After FLUSHALL, so that a restart does not bring the keys back.
  void flushed_all();
  // For DEBUG RELOAD and DEBUG LOADAOF. reload_rdb() does not save first.
  Status reload_rdb(bool flush_first, bool overwrite);
  Status reload_aof();
  // Starts what is due and sets the error for writes. Call it after a change that bears on those.
  void poll();

 private:
  Status load(bool keep_due_keys);
  Status apply_aof_settings();
  Status stop(const ShutdownRequest& request);
  void empty_databases();
  void update_disk_error();

  Services& services_;
  Storage storage_;
  Snapshots snapshots_;
  Loading loading_;
  ChildSlot slot_;
  Saver saver_;
  AofKeeper aof_;
  MigrationLinks migration_links_{services_};
  rdb::Loaded loaded_at_start_;
  bool started_ = false;
};

}  // namespace cowbell
