#pragma once

// Keeps the RDB file: SAVE, BGSAVE and the save rules. A snapshot is written under a temporary
// name, and the file worker then puts it in place, so they land in the order in which they were
// taken.

#include <deque>
#include <utility>

#include "server/features/persistence/back_off.h"
#include "server/features/persistence/child_slot.h"
#include "server/features/persistence/snapshots.h"

namespace cowbell {

class AofKeeper;
class ChangeFeed;
class Clock;
class Host;
class Info;
class Keyspace;
class RdbFile;
struct Hooks;
struct PersistenceSettings;

class Saver {
 public:
  struct Paths {
    std::string rdb;
    std::string temporary;
  };

  Saver(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace,
        const ChangeFeed& changes, Hooks& hooks, Info& info, const Storage& storage,
        ChildSlot& slot, const Snapshots& snapshots, RdbFile& file, const AofKeeper& aof);

  // `add` is called for each save, at the instant that the file will hold.
  void add_aux_fields(std::function<void(rdb::AuxFields&)> add) { add_aux_ = std::move(add); }

  Result<std::string> path() const;
  // The same, and no other server may then write to it.
  Result<std::string> claim();
  // Claims the path, and gives a name for a new snapshot that a start would clear away.
  Result<Paths> new_paths();
  // Deletes what a crash left of a save.
  void tidy();

  // Requires that no background save runs.
  Status save();
  // Requires that the slot is free.
  Status save_in_background();
  // For a server without keys, whose snapshot is too small to need a child.
  void save_without_keys();
  // Takes over a synced snapshot of the data as it is now.
  void adopt(const std::string& temporary);
  void schedule() { scheduled_ = true; }
  // Returns whether one was scheduled.
  bool unschedule() { return std::exchange(scheduled_, false); }
  // Starts a background save if one is due. Requires that the slot is free.
  void start_if_due();
  // While held, none is due.
  void hold(bool held) { held_ = held; }
  void poll();

  // The data in memory is what the files hold.
  void mark_saved();
  // The data has been replaced, so under save rules the file is behind until the next save.
  void mark_replaced();
  bool is_behind() const;
  int64_t last_save_unix_seconds() const { return last_save_unix_ms_ / 1000; }
  bool failing() const { return failing_; }
  const std::string& last_error() const { return last_error_; }

 private:
  struct Attempt;

  Result<std::shared_ptr<Attempt>> prepare();
  // `write` runs on the file worker first.
  void put_in_place(const std::shared_ptr<Attempt>& attempt,
                    std::function<Status()> write = nullptr);
  void failed(const ChildEnd& end);
  void succeeded(uint64_t changes);
  void add_info(Info& info);

  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  const ChangeFeed& changes_;
  Storage storage_;
  ChildSlot& slot_;
  const Snapshots& snapshots_;
  RdbFile& file_;
  const AofKeeper& aof_;
  std::function<void(rdb::AuxFields&)> add_aux_;
  std::unique_ptr<NameClaim> claim_;
  std::string claimed_path_;
  uint64_t temporaries_ = 0;
  std::deque<std::shared_ptr<Attempt>> placing_;

  // Counts of changes.
  uint64_t saved_changes_ = 0;
  uint64_t replaced_at_change_ = 0;
  int64_t last_save_unix_ms_;
  int64_t last_save_ms_;
  bool scheduled_ = false;
  bool held_ = false;
  bool owes_a_save_ = false;  // One was abandoned.
  int abandoned_in_a_row_ = 0;
  bool failing_ = false;
  std::string last_error_;
  BackOff back_off_;
  uint64_t saves_ = 0;
  ChildEnd last_child_{.seconds = -1};
};

}  // namespace cowbell
