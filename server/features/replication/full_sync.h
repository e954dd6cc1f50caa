#pragma once

// Gives waiting replicas a snapshot. One child serves all that are waiting. It writes either to a
// pipe, which is relayed as fast as the slowest of them reads, or to a file that is sent
// afterwards.

#include "common/descriptor.h"
#include "common/result.h"
#include "server/features/replication/replicas.h"

namespace cowbell {

class Clock;
class Host;
class Persistence;
struct ChildEnd;
struct ReplicationSettings;
struct RoleStatus;

class FullSync {
 public:
  FullSync(const Clock& clock, Host& host, const ReplicationSettings& settings,
           const RoleStatus& role, Persistence& persistence, History& history, Replicas& replicas);

  void start_if_due();
  void end_turn() {
    if (route_ != Route::kNone) advance();
  }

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

  const Clock& clock_;
  Host& host_;
  const ReplicationSettings& settings_;
  const RoleStatus& role_;
  Persistence& persistence_;
  History& history_;
  Replicas& replicas_;
  Route route_ = Route::kNone;
  Descriptor snapshot_;
  uint64_t file_size_ = 0;
  bool child_running_ = false;
  bool relaying_ = false;
  bool pipe_ended_ = false;
};

}  // namespace cowbell
