#pragma once

// Everything that waits for replicas to acknowledge: WAIT, FAILOVER and a shutdown.

#include <optional>

#include "server/config/replication_settings.h"
#include "server/core/shutdown.h"
#include "server/features/replication/replicas.h"

namespace cowbell {

struct Failover {
  PrimaryAddress target;  // An empty host means whichever replica catches up first.
  int64_t deadline_ms = 0;
  bool force = false;
  bool handing_over = false;
};

class CatchingUp final : public ShutdownDelay {
 public:
  CatchingUp(Services& services, const History& history, Replicas& replicas);

  // Blocks the client until that many replicas have its writes, and then gives it their number.
  void wait(Client& client, size_t wanted, int64_t deadline_unix_ms);

  void begin_failover(const Failover& failover);
  void abort_failover(std::string_view why);
  const std::optional<Failover>& failover() const { return failover_; }
  // Nothing may then be added to the stream, or the replicas would never have all of it.
  bool stream_is_held() const { return failover_ || shutdown_deadline_ms_ != 0; }

  bool begin_delay() override;
  bool delay_is_over() override;
  void end_delay() override;

 private:
  void end_turn();
  void advance_failover();
  void end_failover();
  size_t count_lagging() const;

  Services& services_;
  const History& history_;
  Replicas& replicas_;
  std::map<Client*, size_t> waiting_;
  bool wants_acks_ = false;
  std::optional<Failover> failover_;
  int64_t shutdown_deadline_ms_ = 0;
};

}  // namespace cowbell
