#pragma once

// A server's role, and the parts that serve it.

#include "server/features/replication/ack_waits.h"
#include "server/features/replication/full_sync.h"
#include "server/features/replication/local_expiry.h"
#include "server/features/replication/primary_link.h"
#include "server/formats/rdb/loader.h"

namespace cowbell {

class Blocking;
class ChangeFeed;
class Clock;
class Config;
class Info;
class Keyspace;
class Persistence;
struct CallStack;
struct Hooks;
struct ReplicationSettings;
struct RoleStatus;

class Replication {
 public:
  Replication(const Clock& clock, Config& config, ReplicationSettings& settings, Keyspace& keyspace,
              const RoleStatus& role, const CallStack& calls, Blocking& blocking,
              ChangeFeed& changes, Hooks& hooks, Info& info, Persistence& persistence,
              History& history, Replicas& replicas, FullSync& full_sync, PrimaryLink& link,
              AckWaits& ack_waits, LocalExpiry& local_expiry);

  // Before and after the stored data is loaded. A snapshot's position allows a partial sync.
  void take_configured_role();
  void resume_from(const rdb::Loaded& loaded);

  // An empty host makes this server a primary.
  void follow(const PrimaryAddress& address, PrimaryLink::HandOverDone hand_over = nullptr);
  // Goes back to the stream that the loaded snapshot came from, and follows a replica of it.
  void copy_from(const PrimaryAddress& replica, int64_t least_offset);
  // Before the first replica's sync.
  void start_recording();

  void tick();
  void end_turn();

  const History& history() const { return history_; }
  Replicas& replicas() { return replicas_; }
  FullSync& full_sync() { return full_sync_; }
  const PrimaryLink& link() const { return link_; }
  AckWaits& ack_waits() { return ack_waits_; }

 private:
  void apply_role();
  void add_position(rdb::AuxFields& aux) const;
  void write_info(InfoText& text) const;

  const Clock& clock_;
  ReplicationSettings& settings_;
  Keyspace& keyspace_;
  const RoleStatus& role_;
  const CallStack& calls_;
  Blocking& blocking_;
  ChangeFeed& changes_;
  Persistence& persistence_;
  History& history_;
  Replicas& replicas_;
  FullSync& full_sync_;
  PrimaryLink& link_;
  AckWaits& ack_waits_;
  LocalExpiry& local_expiry_;
  int loaded_database_ = 0;
  int64_t pinged_ms_ = 0;
  int64_t had_replicas_ms_ = 0;
};

}  // namespace cowbell
