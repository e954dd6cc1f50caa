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
#include "server/features/persistence/ledger.h"
#include "server/features/persistence/snapshots.h"

namespace cowbell {

class Clock;
class Host;
class Info;
class Keyspace;
class RdbFile;
struct Hooks;
struct PersistenceSettings;
struct ScriptStatus;

class AofKeeper {
 public:
  AofKeeper(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace,
            const ScriptStatus& script_status, Hooks& hooks, Info& info, const Storage& storage,
            ChildSlot& slot, const Snapshots& snapshots, AppendLog& log, RdbFile& rdb_file);

  // Opens and claims the folder that the settings name.
  Result<aof::Folder*> folder();
  // Each turns the AOF on: in the files that were just loaded, or in new ones written at once.
  Status resume(uint64_t loaded_bytes);
  Status rebuild_in_foreground();
  // At a start whose disk has no room for either of those: writes are refused until a rewrite.
  void start_unsound(const Error& why);
  // At a start without the AOF. Null if there is no folder, or it cannot be used.
  aof::Folder* existing_folder();
  // Clears up after a BGREWRITEAOF that was cut short. An AOF that the data in memory did not come
  // from is not deleted when the AOF is turned on.
  void stay_off(bool aof_is_ours);
  // The AOF belongs to the data in memory, and the ledger is to say so.
  void record_in_ledger(Ledger::Aof state);
  Ledger::Aof recorded_as() const { return recorded_as_; }
  // Follows a change of `appendonly` or `dir`.
  Status apply_settings();
  // Before the data is replaced behind the log's back. If the AOF is on, writes are not
  // acknowledged until it has a new base, which is built as soon as the slot is free.
  void before_replacing_data();
  // A temporary path for an RDB that may become the base, or empty if none can.
  std::string new_base_path();
  // Takes over a synced RDB of the data as it is now, instead of building a base.
  void adopt_base(const std::string& path);
  // Ends a rewrite that would list older data than a snapshot taken now, and has it done again.
  void yield_to_snapshot();
  // Makes the files hold all the data, and waits for that.
  Status flush();

  // Whether the listed files lead up to the data in memory.
  bool is_on() const { return state_ == State::kOn; }
  // CONFIG SET has turned it on, and it has had no base since.
  bool is_turning_on() const { return turning_on_; }
  bool withholds_replies() const { return log_.withholds_replies(); }
  // For a CONFIG SET that cannot wait. Returns the position that its reply must wait for.
  uint64_t withhold_replies();
  // Why the latest attempt at such a first base failed, once.
  std::optional<Error> take_first_base_error() { return std::exchange(first_base_error_, {}); }

  bool rewriting() const { return rewrite_ != nullptr; }
  // Requires that the slot is free, no rewrite runs, and no transaction or script is part done.
  Status rewrite();
  void schedule_rewrite() { scheduled_ = true; }
  // Starts a rewrite if one is called for. Requires the same, except that one may be running.
  void rewrite_if_due();

  void poll();
  void tick();
  // Why writes must be refused, if they must.
  const Error* failure() const;

 private:
  enum class State { kOff, kNeedsBase, kOn };
  struct Rewrite;

  void tidy();
  void start_over();
  void begin_rewrite(bool base_is_rdb);
  void redirect_log();
  void base_failed(const Error& why);
  std::string wanted_path() const;
  std::string rdb_path() const;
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
  RdbFile& rdb_file_;
  std::shared_ptr<aof::Folder> folder_;
  State state_ = State::kOff;
  std::shared_ptr<Rewrite> rewrite_;
  bool scheduled_ = false;
  bool turning_on_ = false;
  bool listed_files_are_ours_ = true;
  Ledger::Aof recorded_as_ = Ledger::Aof::kConfigured;
  std::optional<Error> first_base_error_;
  int64_t store_tail_at_ms_ = 0;
  BackOff base_back_off_;
  BackOff rewrite_back_off_;

  std::optional<Error> lost_;  // A sync or a base that replies wait for has failed.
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
