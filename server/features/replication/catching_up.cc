#include "server/features/replication/catching_up.h"

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/hooks.h"
#include "server/core/pauses.h"
#include "server/features/replication/replication.h"

namespace cowbell {

CatchingUp::CatchingUp(Services& services, const History& history, Replicas& replicas)
    : services_(services), history_(history), replicas_(replicas) {
  services.hooks.turn_end.add([this] { end_turn(); });
  services.shutdown.set_delay(*this);
}

void CatchingUp::wait(Client& client, size_t wanted, int64_t deadline_unix_ms) {
  waiting_[&client] = wanted;
  wants_acks_ = true;
  services_.blocking.wait(
      client, deadline_unix_ms,
      [this](Client& answered) {
        answered.reply.integer(int64_t(replicas_.count_reaching(answered.replication_offset)));
      },
      [this, &client] { waiting_.erase(&client); });
}

void CatchingUp::end_turn() {
  // A script's effects are not in the stream until it ends.
  if (!services_.state.busy_error.empty()) return;
  if (std::exchange(wants_acks_, false) && !replicas_.all().empty() &&
      !services_.state.is_replica && !failover_) {
    replicas_.send("*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
  }
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto [client, wanted] = *next++;
    if (replicas_.count_reaching(client->replication_offset) >= wanted)
      services_.blocking.interrupt(*client);
  }
  if (failover_ && !failover_->handing_over) advance_failover();
}

void CatchingUp::begin_failover(const Failover& failover) {
  failover_ = failover;
  services_.pauses.pause(Pauses::Purpose::kFailover, PauseScope::kWrites);
  log::notice("A failover has begun; writes wait for a replica to catch up");
}

void CatchingUp::advance_failover() {
  Failover& failover = *failover_;
  const bool late =
      failover.deadline_ms != 0 && services_.clock.monotonic_ms() >= failover.deadline_ms;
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
  services_.replication.follow(failover.target, [this](bool accepted) {
    accepted ? end_failover() : abort_failover("the replica did not take over");
  });
}

void CatchingUp::abort_failover(std::string_view why) {
  log::warning("The failover is called off: {}", why);
  if (failover_->handing_over) services_.replication.follow({});
  end_failover();
}

void CatchingUp::end_failover() {
  failover_.reset();
  services_.pauses.resume(Pauses::Purpose::kFailover);
}

size_t CatchingUp::count_lagging() const {
  return std::count_if(replicas_.all().begin(), replicas_.all().end(), [&](const Replica* replica) {
    return replica->is_online() && replica->sent_psync && replica->acknowledged < history_.offset();
  });
}

bool CatchingUp::begin_delay() {
  const int64_t timeout = services_.settings.process.shutdown_timeout;
  if (timeout == 0 || count_lagging() == 0) return false;
  log::notice("Waiting for replicas to catch up before stopping");
  shutdown_deadline_ms_ = services_.clock.monotonic_ms() + timeout * 1000;
  services_.pauses.pause(Pauses::Purpose::kShutdown, PauseScope::kWrites);
  wants_acks_ = true;
  return true;
}

bool CatchingUp::delay_is_over() {
  const size_t lagging = count_lagging();
  if (lagging == 0) return true;
  if (services_.clock.monotonic_ms() < shutdown_deadline_ms_) return false;
  log::warning("Stopping although {} replica(s) lag behind", lagging);
  return true;
}

void CatchingUp::end_delay() {
  shutdown_deadline_ms_ = 0;
  services_.pauses.resume(Pauses::Purpose::kShutdown);
}

}  // namespace cowbell
