#pragma once

// The saves, stalls and storms of one target, and the file that keeps them across restarts.
//
// The file is JSON lines: a header with the format's version, then a record a line. A "last_save"
// line replaces the save before it. Lines are appended, and the file is rewritten whole when
// it has grown by 512 kB. A line that a crash cut short is dropped. All writing is done by a
// worker, so a hung disk, which is one of the things to be reported, delays nothing.

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "agent/model/records.h"
#include "agent/model/storm_record.h"
#include "common/result.h"
#include "common/worker.h"

namespace cowbell::agent {

// Shared by the stores of all targets. It must outlive the worker's jobs.
struct StoreFolder {
  std::string path;  // Empty: keep records in memory only.
  Worker* worker = nullptr;
  std::atomic<int64_t> write_errors = 0;
  std::atomic<int> queued_writes = 0;
};

class RecordStore {
 public:
  static constexpr size_t kMostSaves = 200;
  static constexpr size_t kMostStalls = 1000;
  static constexpr size_t kMostStorms = 200;

  // Fails, and leaves the file alone, if it is in no format that this version knows.
  static Result<RecordStore> open(StoreFolder& folder, const std::string& target);

  void add(const SaveRecord& save);
  void add(const StallRecord& stall);
  void add(const StormRecord& storm);
  void replace_last(const SaveRecord& save);

  // The oldest first. A list never changes once returned.
  const std::shared_ptr<const std::vector<SaveRecord>>& saves() const { return saves_; }
  const std::shared_ptr<const std::vector<StallRecord>>& stalls() const { return stalls_; }
  const std::shared_ptr<const std::vector<StormRecord>>& storms() const { return storms_; }

 private:
  explicit RecordStore(StoreFolder& folder) : folder_(&folder) {}
  Status load(const std::string& target);
  void write(std::string line);

  StoreFolder* folder_;
  std::string path_;
  std::shared_ptr<const std::vector<SaveRecord>> saves_ =
      std::make_shared<std::vector<SaveRecord>>();
  std::shared_ptr<const std::vector<StallRecord>> stalls_ =
      std::make_shared<std::vector<StallRecord>>();
  std::shared_ptr<const std::vector<StormRecord>> storms_ =
      std::make_shared<std::vector<StormRecord>>();
  size_t appended_bytes_ = 0;
  // The file may lack a record or end in half a line.
  std::shared_ptr<std::atomic<bool>> needs_rewrite_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace cowbell::agent
