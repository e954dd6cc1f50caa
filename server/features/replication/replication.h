#pragma once

// A server's role, and the parts that serve it.

#include "server/features/replication/catching_up.h"
#include "server/features/replication/full_sync.h"
#include "server/features/replication/local_expiry.h"
#include "server/features/replication/primary_link.h"
#include "server/formats/rdb/loader.h"

namespace cowbell {

class Replication {
 public:
  explicit Replication(Services& services);

  // Before and after the stored data is loaded. A snapshot's position allows a partial sync.
  void take_configured_role();
  void resume_from(const rdb::Loaded& loaded);

  // An empty host makes this server a primary.
  void follow(const PrimaryAddress& address, PrimaryLink::HandOverDone hand_over = nullptr);
  // Before the first replica's sync.
  void start_recording();

  const History& history() const { return history_; }
  Replicas& replicas() { return replicas_; }
  FullSync& full_sync() { return full_sync_; }
  const PrimaryLink& link() const { return link_; }
  CatchingUp& catching_up() { return catching_up_; }

 private:
  void apply_role();
  void tick();
  void add_position(rdb::AuxFields& aux) const;
  void write_info(InfoText& text) const;

  Services& services_;
  History history_;
  Replicas replicas_{services_, history_};
  FullSync full_sync_{services_, history_, replicas_};
  PrimaryLink link_{services_, history_, replicas_};
  CatchingUp catching_up_{services_, history_, replicas_};
  LocalExpiry local_deadlines_{services_};
  int64_t pinged_ms_ = 0;
  int64_t had_replicas_ms_ = 0;
};

}  // namespace cowbell
