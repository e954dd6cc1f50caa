#pragma once

// The AOF's life: turning it on and off, rewriting it, and getting it back after a failure.
//
// An ordinary rewrite adds an increment to the manifest and carries on in it. When the listed files
// do not lead up to the data in memory (the AOF was just turned on, a full sync replaced the data,
// or a sync failed), the log needs a base first. Its increment then stays unlisted until that base
// is ready, so that a crash never finds new writes on top of the wrong past.

#include "server/features/persistence/aof_folder.h"
#include "server/features/persistence/append_log.h"
#include "server/features/persistence/back_off.h"
#include "server/features/persistence/child_slot.h"
#include "server/features/persistence/snapshots.h"

namespace cowbell {

class Clock;
class Host;
class Info;
class Keyspace;
struct Hooks;
struct PersistenceSettings;
struct ScriptStatus;

class AofKeeper {
 public:
  AofKeeper(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace,
            const ScriptStatus& script_status, Hooks& hooks, Info& info, const Storage& storage,
            ChildSlot& slot, const Snapshots& snapshots, AppendLog& log);

  // Opens and claims the folder that the settings name.
  Result<aof::Folder*> folder();
  // Each turns the AOF on: in the files that were just loaded, or in new ones written at once.
  Status resume(uint64_t loaded_bytes);
  Status rebuild_in_foreground();
  // At a start without the AOF: clears up after a BGREWRITEAOF that was cut short.
  void tidy_while_off();
  // Follows a change of `appendonly` or `dir`.
  Status apply_settings();
  // Before the data is replaced behind the log's back, as a full sync does. It stops logging, and
  // if the AOF is on, builds a new one as soon as nothing is loading and the slot is free.
  void start_over();
  // Makes the files hold all the data, and waits for that.
  Status flush();

  bool rewriting() const { return rewrite_ != nullptr; }
  // Requires that the slot is free, no rewrite runs, and no transaction or script is part done.
  Status rewrite();
  void schedule_rewrite() { scheduled_ = true; }
  // Starts a rewrite if one is called for. Requires the same, except that one may be running.
  void rewrite_if_due();

  void poll();
  void tick() { log_.retry_failed_write(); }
  // Why writes must be refused, if they must.
  const Error* failure() const;

 private:
  enum class State { kOff, kNeedsBase, kOn };
  struct Rewrite;

  void tidy();
  std::string wanted_path() const;
  void follow_log();
  void follow_rewrite();
  void install(const std::shared_ptr<Rewrite>& rewrite);
  void finish_rewrite(const Status& outcome);
  void turned_on(uint64_t bytes, uint64_t position);
  uint64_t current_bytes() const;
  void add_info(Info& info);

  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  const ScriptStatus& script_status_;
  Storage storage_;
  ChildSlot& slot_;
  const Snapshots& snapshots_;
  AppendLog& log_;
  std::shared_ptr<aof::Folder> folder_;
  State state_ = State::kOff;
  std::shared_ptr<Rewrite> rewrite_;
  bool scheduled_ = false;
  BackOff base_back_off_;
  BackOff rewrite_back_off_;

  std::optional<Error> lost_;  // A sync failed, and no base has been written since.
  bool write_failing_ = false;
  int64_t giving_way_until_ms_ = 0;

  // The files held `counted_bytes_` when the log was at `counted_position_`.
  uint64_t counted_bytes_ = 0;
  uint64_t counted_position_ = 0;
  uint64_t bytes_after_rewrite_ = 0;
  uint64_t rewrites_ = 0;
  ChildEnd last_child_{.seconds = -1};
};

}  // namespace cowbell
