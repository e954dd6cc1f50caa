#pragma once

// The file that keeps one server's timeline across restarts of the agent.
//
// It is JSON lines: a header with the format's version, then a line for each sample (an array, in
// the order of TimelineSample's fields), event or LastSeen. A later line replaces an earlier one
// about the same thing. Lines are appended, and the file is rewritten when it has grown by 256 kB.
// A line that a crash cut short is dropped. All writing is done by the folder's worker.

#include <atomic>
#include <memory>
#include <string>

#include "agent/model/timeline_tracker.h"
#include "agent/watch/record_store.h"

namespace cowbell::agent {

class TimelineFile {
 public:
  TimelineFile(StoreFolder& folder, const std::string& target);

  // Empty if there is no file. Fails if the file is not in this version's format.
  Result<Timeline> load() const;
  // Holds the changes until the next flush.
  void note(const TimelineChanges& changes);
  void flush(const Timeline& timeline);
  bool is_being_written() const { return progress_->queued > 0; }

 private:
  struct Progress {
    std::atomic<int> queued = 0;
    std::atomic<bool> needs_rewrite = true;  // The file may lack a line, or end in half of one.
  };

  StoreFolder* folder_;
  std::string path_;
  std::string unwritten_;
  size_t appended_bytes_ = 0;
  std::shared_ptr<Progress> progress_ = std::make_shared<Progress>();
};

}  // namespace cowbell::agent
