#pragma once

// Keeps the RDB file: SAVE, BGSAVE and the save rules.

#include "server/features/persistence/back_off.h"
#include "server/features/persistence/child_slot.h"
#include "server/features/persistence/snapshots.h"

namespace cowbell {

class ChangeFeed;
class Clock;
class Info;
class Keyspace;
struct Hooks;
struct PersistenceSettings;

class Saver {
 public:
  Saver(const Clock& clock, const PersistenceSettings& settings, Keyspace& keyspace,
        const ChangeFeed& changes, Hooks& hooks, Info& info, const Storage& storage,
        ChildSlot& slot, const Snapshots& snapshots);

  // `add` is called for each save, at the instant that the file will hold.
  void add_aux_fields(std::function<void(rdb::AuxFields&)> add) { add_aux_ = std::move(add); }

  // The path of the RDB file, which no other server may then write to.
  Result<std::string> claim();
  // Deletes what a crash left of a save.
  void tidy();

  // Requires that no background save runs.
  Status save();
  // Requires that the slot is free.
  Status save_in_background();
  void schedule() { scheduled_ = true; }
  // Starts a background save if one is due. Requires that the slot is free.
  void start_if_due();

  // The data in memory is what the files hold.
  void mark_saved();
  int64_t last_save_unix_seconds() const { return last_save_unix_ms_ / 1000; }
  bool failing() const { return failing_; }

 private:
  struct Attempt {
    std::string folder;
    std::string temporary;
    std::string path;
    SnapshotOptions options;
  };

  Result<Attempt> prepare();
  Status put_in_place(const Attempt& attempt) const;
  void finished(const ChildEnd& end, uint64_t changes);
  void succeeded(uint64_t changes);
  void add_info(Info& info);

  const Clock& clock_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  const ChangeFeed& changes_;
  Storage storage_;
  ChildSlot& slot_;
  const Snapshots& snapshots_;
  std::function<void(rdb::AuxFields&)> add_aux_;
  std::unique_ptr<NameClaim> claim_;
  std::string claimed_path_;
  uint64_t temporaries_ = 0;

  uint64_t saved_changes_ = 0;
  int64_t last_save_unix_ms_;
  int64_t last_save_ms_;
  bool scheduled_ = false;
  bool owes_a_save_ = false;  // One was abandoned.
  int abandoned_in_a_row_ = 0;
  bool failing_ = false;
  BackOff back_off_;
  uint64_t saves_ = 0;
  ChildEnd last_child_{.seconds = -1};
};

}  // namespace cowbell
