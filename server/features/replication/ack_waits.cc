#include "server/features/replication/ack_waits.h"

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/pauses.h"
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/features/persistence/append_log.h"

namespace cowbell {

AckWaits::AckWaits(const Clock& clock, const ProcessSettings& settings,
                   const ScriptStatus& script_status, const RoleStatus& role, Blocking& blocking,
                   Pauses& pauses, Shutdown& shutdown, const History& history, Replicas& replicas,
                   const WriteLog& write_log, AppendLog& append_log)
    : clock_(clock),
      settings_(settings),
      script_status_(script_status),
      role_(role),
      blocking_(blocking),
      pauses_(pauses),
      history_(history),
      replicas_(replicas),
      write_log_(write_log),
      append_log_(append_log) {
  shutdown.set_delay(*this);
}

void AckWaits::wait(Client& client, size_t wanted, int64_t deadline_unix_ms) {
  waiting_[&client] = wanted;
  wants_acks_ = true;
  blocking_.wait(
      client, deadline_unix_ms,
      [this](Client& answered) {
        answered.reply.integer(int64_t(replicas_.count_reaching(answered.replication_offset)));
      },
      [this, &client] { waiting_.erase(&client); });
}

bool AckWaits::is_synced_locally(const Client& client) const {
  return write_log_.synced && *write_log_.synced >= client.log_position;
}

bool AckWaits::is_met(const Client& client, SyncWait wait) const {
  return (!wait.locally || is_synced_locally(client)) &&
         replicas_.count_synced(client.replication_offset) >= wait.replicas;
}

void AckWaits::wait_for_syncs(Client& client, bool locally, size_t wanted, int64_t deadline_unix_ms,
                              bool may_block) {
  const auto answer = [this](Client& answered) {
    answered.reply.array(2);
    answered.reply.integer(is_synced_locally(answered) ? 1 : 0);
    answered.reply.integer(int64_t(replicas_.count_synced(answered.replication_offset)));
  };
  if (!may_block || is_met(client, {locally, wanted})) return answer(client);
  waiting_for_syncs_[&client] = {locally, wanted};
  wants_acks_ |= wanted != 0;
  blocking_.wait(client, deadline_unix_ms, answer,
                 [this, &client] { waiting_for_syncs_.erase(&client); });
}

void AckWaits::end_turn() {
  // A script's effects are not in the stream until it ends.
  if (!script_status_.busy_error.empty()) return;
  if (std::exchange(wants_acks_, false) && !replicas_.all().empty() && !role_.is_replica &&
      !failover_) {
    replicas_.send("*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
  }
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto [client, wanted] = *next++;
    if (replicas_.count_reaching(client->replication_offset) >= wanted)
      blocking_.interrupt(*client);
  }
  bool wants_sync = false;
  for (auto next = waiting_for_syncs_.begin(); next != waiting_for_syncs_.end();) {
    const auto [client, wait] = *next++;
    wants_sync |= wait.locally && !is_synced_locally(*client);
    if (wait.locally && !append_log_.is_open() && !append_log_.withholds_replies()) {
      blocking_.interrupt(
          *client, "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
    } else if (is_met(*client, wait)) {
      blocking_.interrupt(*client);
    }
  }
  if (wants_sync) append_log_.sync_soon();
  if (failover_ && !failover_->handing_over) advance_failover();
}

void AckWaits::begin_failover(const Failover& failover) {
  failover_ = failover;
  pauses_.pause(Pauses::Purpose::kFailover, PauseScope::kWrites);
  log::notice("A failover has begun; writes wait for a replica to catch up");
}

void AckWaits::advance_failover() {
  Failover& failover = *failover_;
  const bool late = failover.deadline_ms != 0 && clock_.monotonic_ms() >= failover.deadline_ms;
  if (late && !failover.force) return abort_failover("no replica caught up in time");
  if (!late) {
    const auto& all = replicas_.all();
    const auto ready = std::find_if(all.begin(), all.end(), [&](const Replica* replica) {
      return replica->stage == Replica::Stage::kOnline &&
             replica->acknowledged == history_.offset() &&
             (failover.target.host.empty() ||
              failover.target == PrimaryAddress{replica->host(), replica->port});
    });
    if (ready == all.end()) return;
    failover.target = {(*ready)->host(), (*ready)->port};
  }
  failover.handing_over = true;
  follow_(failover.target, [this](bool accepted) {
    accepted ? end_failover() : abort_failover("the replica did not take over");
  });
}

void AckWaits::abort_failover(std::string_view why) {
  log::warning("The failover is called off: {}", why);
  if (failover_->handing_over) follow_({}, nullptr);
  end_failover();
}

void AckWaits::end_failover() {
  failover_.reset();
  pauses_.resume(Pauses::Purpose::kFailover);
}

size_t AckWaits::count_lagging() const {
  return std::count_if(replicas_.all().begin(), replicas_.all().end(), [&](const Replica* replica) {
    return replica->is_online() && replica->sent_psync && replica->acknowledged < history_.offset();
  });
}

bool AckWaits::begin_delay() {
  const int64_t timeout = settings_.shutdown_timeout;
  if (timeout == 0 || count_lagging() == 0) return false;
  log::notice("Waiting for replicas to catch up before stopping");
  shutdown_deadline_ms_ = clock_.monotonic_ms() + timeout * 1000;
  pauses_.pause(Pauses::Purpose::kShutdown, PauseScope::kWrites);
  wants_acks_ = true;
  return true;
}

bool AckWaits::delay_is_over() {
  const size_t lagging = count_lagging();
  if (lagging == 0) return true;
  if (clock_.monotonic_ms() < shutdown_deadline_ms_) return false;
  log::warning("Stopping although {} replica(s) lag behind", lagging);
  return true;
}

void AckWaits::end_delay() {
  shutdown_deadline_ms_ = 0;
  pauses_.resume(Pauses::Purpose::kShutdown);
}

}  // namespace cowbell
