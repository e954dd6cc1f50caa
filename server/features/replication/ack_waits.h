#pragma once

// Everything that waits for replicas to acknowledge: WAIT, WAITAOF, FAILOVER and a shutdown.

#include <optional>

#include "server/config/replication_settings.h"
#include "server/core/shutdown.h"
#include "server/features/replication/replicas.h"

namespace cowbell {

class Blocking;
class AppendLog;
class Clock;
class Pauses;
class Shutdown;
struct ProcessSettings;
struct RoleStatus;
struct ScriptStatus;
struct WriteLog;

struct Failover {
  PrimaryAddress target;  // An empty host means whichever replica catches up first.
  int64_t deadline_ms = 0;
  bool force = false;
  bool handing_over = false;
};

class AckWaits final : public ShutdownDelay {
 public:
  AckWaits(const Clock& clock, const ProcessSettings& settings, const ScriptStatus& script_status,
           const RoleStatus& role, Blocking& blocking, Pauses& pauses, Shutdown& shutdown,
           const History& history, Replicas& replicas, const WriteLog& write_log,
           AppendLog& append_log);

  // How a failover changes this server's role: Replication::follow.
  using Follow = std::function<void(const PrimaryAddress&, std::function<void(bool accepted)>)>;
  void set_follow(Follow follow) { follow_ = std::move(follow); }

  // Blocks the client until that many replicas have its writes, and then gives it their number.
  void wait(Client& client, size_t wanted, int64_t deadline_unix_ms);
  // The same until they are synced: to this server's AOF, if `locally`, and to that many replicas'.
  // Unless it may block, it answers at once.
  void wait_for_syncs(Client& client, bool locally, size_t wanted, int64_t deadline_unix_ms,
                      bool may_block);

  void begin_failover(const Failover& failover);
  void abort_failover(std::string_view why);
  const std::optional<Failover>& failover() const { return failover_; }
  // Nothing may then be added to the stream, or the replicas would never have all of it.
  bool stream_is_held() const { return failover_ || shutdown_deadline_ms_ != 0; }

  // Asks for acknowledgements, and ends the waits that they satisfy.
  void end_turn();

  bool begin_delay() override;
  bool delay_is_over() override;
  void end_delay() override;

 private:
  struct SyncWait {
    bool locally;
    size_t replicas;
  };

  bool is_synced_locally(const Client& client) const;
  bool is_met(const Client& client, SyncWait wait) const;
  void advance_failover();
  void end_failover();
  size_t count_lagging() const;

  const Clock& clock_;
  const ProcessSettings& settings_;
  const ScriptStatus& script_status_;
  const RoleStatus& role_;
  Blocking& blocking_;
  Pauses& pauses_;
  const History& history_;
  Replicas& replicas_;
  const WriteLog& write_log_;
  AppendLog& append_log_;
  Follow follow_;
  std::map<Client*, size_t> waiting_;
  std::map<Client*, SyncWait> waiting_for_syncs_;
  bool wants_acks_ = false;
  std::optional<Failover> failover_;
  int64_t shutdown_deadline_ms_ = 0;
};

}  // namespace cowbell
