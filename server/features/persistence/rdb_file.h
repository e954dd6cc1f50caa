#pragma once

// Puts new snapshots in the RDB file's place without overwriting a stranger, and keeps the ledger,
// by which a start chooses between that file and the AOF.

#include <map>
#include <memory>

#include "server/features/persistence/aof_folder.h"
#include "server/features/persistence/kept_snapshots.h"
#include "server/features/persistence/ledger.h"
#include "server/features/persistence/storage.h"

namespace cowbell {

// For the file worker, and for the command thread while that has nothing to do.
class RdbFile {
 public:
  struct Standing {
    bool is_stranger = false;  // There is a file, and the ledger does not know it.
    bool is_newer_than_aof = false;
    Ledger::Aof aof = Ledger::Aof::kConfigured;
    std::string followed_id;
  };

  RdbFile(const Storage& storage, KeptSnapshots& kept) : storage_(storage), kept_(kept) {}

  // Reads the ledger, at a start that finds an AOF.
  Standing examine(const std::string& path, const aof::Folder& folder);
  // The file has been loaded, and so may be overwritten from then on.
  void adopt(const std::string& path);
  // Renames a synced snapshot to `path`. `newer_than_aof` is for one that was taken while the AOF
  // was not being appended to.
  Status replace(const std::string& temporary, const std::string& path, bool newer_than_aof);

  // The AOF in that folder belongs to the data in memory, so its ledger is kept from now on.
  Status record_aof(std::shared_ptr<aof::Folder> folder, Ledger::Aof state,
                    const std::string& path);
  Status record_aof_turned_off();
  // The data was loaded from the AOF, which stays the file to load until a snapshot is newer.
  void mark_behind_aof() { is_behind_aof_ = true; }
  Status record_followed_id(std::string id);

 private:
  Ledger::AofStamp stamp_of(const aof::Folder& folder) const;
  Status write_ledger();

  Storage storage_;
  KeptSnapshots& kept_;
  std::map<std::string, Ledger::Snapshot> own_;  // By path.
  std::shared_ptr<aof::Folder> folder_;
  Ledger ledger_;
  bool is_behind_aof_ = false;
};

}  // namespace cowbell
