#pragma once

#include <memory>
#include <string>

#include "agent/model/target_state.h"
#include "agent/watch/record_store.h"
#include "agent/watch/timeline_watch.h"
#include "common/descriptor.h"

namespace cowbell::agent {

// STATE_DIR/records and STATE_DIR/timelines, held against a second agent. Discovered servers have a
// folder within each, which is pruned: their names may never come back.
class RecordFolders {
 public:
  // With no `state_dir`, records stay in memory.
  static Result<std::unique_ptr<RecordFolders>> claim(const std::string& state_dir);

  Result<RecordStore> open(const TargetSpec& spec);
  Result<TimelineWatch> open_timeline(const TargetSpec& spec);
  // Deletes the files of discovered servers that left a day ago, or are not among the last 100 to
  // leave. It runs on the writer's thread.
  void prune(const Targets& watched);
  int64_t write_errors() const {
    return configured_.write_errors + discovered_.write_errors +
           configured_timelines_.write_errors + discovered_timelines_.write_errors;
  }

 private:
  Descriptor lock_;
  StoreFolder configured_;
  StoreFolder discovered_;
  StoreFolder configured_timelines_;
  StoreFolder discovered_timelines_;
  StoreFolder nowhere_;
  std::unique_ptr<Worker> writer_ = start_worker_thread("records");
};

}  // namespace cowbell::agent
