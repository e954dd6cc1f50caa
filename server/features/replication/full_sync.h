#pragma once

// Gives waiting replicas a snapshot. One child serves all that are waiting. It writes either to a
// pipe, which is relayed as fast as the slowest of them reads, or to a file that is sent
// afterwards.

#include "common/descriptor.h"
#include "common/result.h"
#include "server/features/replication/replicas.h"

namespace cowbell {

struct ChildEnd;

class FullSync {
 public:
  FullSync(Services& services, History& history, Replicas& replicas);

  void start_if_due();

 private:
  enum class Route { kNone, kPipe, kFile };

  std::vector<Replica*> at_stage(Replica::Stage stage) const;
  Status start(const std::vector<Replica*>& waiting, Route route);
  void child_ended(const ChildEnd& end);
  void advance();
  void relay_pipe();
  void set_relaying(bool relaying);
  void send_file(Replica& replica);
  void finish();

  Services& services_;
  History& history_;
  Replicas& replicas_;
  Route route_ = Route::kNone;
  Descriptor snapshot_;
  uint64_t file_size_ = 0;
  bool child_running_ = false;
  bool relaying_ = false;
  bool pipe_ended_ = false;
};

// Closes a file on another thread, since freeing its blocks may take long.
void close_in_background(Services& services, Descriptor file);

}  // namespace cowbell
