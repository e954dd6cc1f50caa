#pragma once

// What a start cannot tell from Redis's files alone: whether the RDB file is this server's own, and
// whether it or the AOF is the newer. It is a small text file in the AOF's folder. Without it a
// start loads what `appendonly` names, and overwrites no snapshot that it has not loaded.

#include <string>
#include <vector>

#include "server/formats/io/file_system.h"

namespace cowbell {

struct Ledger {
  static constexpr size_t kMaxBytes = 4096;

  enum class Aof {
    kConfigured,
    kTurnedOn,   // By CONFIG SET, so the configuration file may still say no.
    kTurnedOff,  // Or closed by a stop whose last snapshot holds all of it.
  };
  // Tells whether anyone has written to an AOF since. A power cut can only shorten it.
  struct AofStamp {
    uint64_t hash = 0;  // Of its files' names and its base's size. 0 for no AOF.
    uint64_t bytes = 0;

    bool covers(const AofStamp& later) const { return hash == later.hash && bytes >= later.bytes; }
  };
  struct Snapshot {
    FileStamp stamp;
    AofStamp older_aof;  // If it was saved while the AOF was off.
  };

  // Text that is damaged, or of another version, gives an empty ledger.
  static Ledger parse(std::string_view text);
  // Empty if there is nothing to record.
  std::string text() const;

  Aof aof = Aof::kConfigured;
  // The RDB file, and the one that is about to take its name.
  std::vector<Snapshot> snapshots;
  std::string followed_id;  // The replication id of the primary that the data came from.
};

}  // namespace cowbell
