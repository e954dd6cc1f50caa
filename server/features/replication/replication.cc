#include "server/features/replication/replication.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "common/random.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/features/persistence/persistence.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Replication::Replication(const Clock& clock, Config& config, ReplicationSettings& settings,
                         Keyspace& keyspace, const RoleStatus& role, const CallStack& calls,
                         Blocking& blocking, ChangeFeed& changes, Hooks& hooks, Info& info,
                         Persistence& persistence, History& history, Replicas& replicas,
                         FullSync& full_sync, PrimaryLink& link, AckWaits& ack_waits,
                         LocalExpiry& local_expiry)
    : clock_(clock),
      settings_(settings),
      keyspace_(keyspace),
      role_(role),
      calls_(calls),
      blocking_(blocking),
      changes_(changes),
      persistence_(persistence),
      history_(history),
      replicas_(replicas),
      full_sync_(full_sync),
      link_(link),
      ack_waits_(ack_waits),
      local_expiry_(local_expiry) {
  ack_waits.set_follow(std::bind_front(&Replication::follow, this));
  hooks.data_replaced.add([this] {
    history_.forget();
    replicas_.drop_all("this server's data is being replaced");
    persistence_.set_followed_id("");
    apply_role();
  });
  persistence.saver().add_aux_fields([this](rdb::AuxFields& aux) { add_position(aux); });
  config.on_change({"repl-backlog-size", "replica-read-only"}, [this]() -> Status {
    if (history_.recording()) start_recording();
    apply_role();
    return {};
  });
  info.add(InfoSection::kReplication, [this](InfoText& text) { write_info(text); });
  info.add(InfoSection::kStats, [this](InfoText& text) {
    text.field("total_net_repl_input_bytes", link_.input_bytes());
    text.field("total_net_repl_output_bytes", replicas_.stats().output_bytes);
    text.field("sync_full", replicas_.stats().full);
    text.field("sync_partial_ok", replicas_.stats().partial);
    text.field("sync_partial_err", replicas_.stats().partial_denied);
    text.field("slave_expires_tracked_keys", local_expiry_.size());
  });
}

void Replication::take_configured_role() {
  link_.follow(settings_.replicaof);
  apply_role();
}

void Replication::resume_from(const rdb::Loaded& loaded) {
  if (!role_.is_replica) persistence_.set_followed_id("");
  const auto number = [&](std::string_view name) {
    return parse_int64(loaded.find_aux(name).value_or("")).value_or(-1);
  };
  const std::string_view id = loaded.find_aux("repl-id").value_or("");
  const int64_t database = number("repl-stream-db");
  if (id.size() != History::kIdLength || number("repl-offset") < 0 || loaded.expired_keys != 0 ||
      database < 0 || database >= keyspace_.database_count()) {
    return;
  }
  history_.adopt(std::string(id), number("repl-offset"), settings_.repl_backlog_size);
  had_replicas_ms_ = clock_.monotonic_ms();
  loaded_database_ = static_cast<int>(database);
  if (role_.is_replica) {
    replicas_.set_database(loaded_database_);
  } else {
    // The stream may have gone on past the snapshot, so what is written now is another one.
    history_.branch(secure_random_hex(History::kIdLength));
  }
  apply_role();
}

void Replication::add_position(rdb::AuxFields& aux) const {
  // In the middle of a write, the data is ahead of the stream.
  const Client* saver = calls_.client;
  if (!history_.recording() ||
      (saver != nullptr && (calls_.nested() || saver->last_command->has(kWrite))))
    return;
  aux.emplace_back("repl-stream-db", std::to_string(std::max(replicas_.database(), 0)));
  aux.emplace_back("repl-id", history_.id());
  aux.emplace_back("repl-offset", std::to_string(history_.offset()));
}

void Replication::follow(const PrimaryAddress& address, PrimaryLink::HandOverDone hand_over) {
  if (address.host.empty()) {
    log::notice("This server is now a primary");
    persistence_.set_followed_id("");
    history_.branch(secure_random_hex(History::kIdLength));
    replicas_.drop_all("it has to learn the stream's new id");
    replicas_.set_database(-1);
    had_replicas_ms_ = clock_.monotonic_ms();
  } else {
    log::notice("This server is now a replica of {}:{}", address.host, address.port);
    changes_.deliver_to_replicas();
    if (!role_.is_replica) {
      blocking_.interrupt_all(
          "UNBLOCKED force unblock from blocking operation, instance state changed (master -> "
          "replica?)");
    }
  }
  settings_.replicaof = address;
  link_.follow(address, std::move(hand_over));
  apply_role();
}

void Replication::copy_from(const PrimaryAddress& replica, int64_t least_offset) {
  // Keys that expired since the start have moved the data on.
  if (history_.recording() && history_.offset() + 1 == history_.former_end()) {
    history_.adopt(history_.former_id(), history_.offset(), settings_.repl_backlog_size);
    replicas_.set_database(loaded_database_);
  }
  link_.copy_from(replica, least_offset);
  apply_role();
}

void Replication::start_recording() {
  history_.record(settings_.repl_backlog_size);
  apply_role();
}

void Replication::apply_role() {
  const bool is_replica = role_.is_replica;
  replicas_.publish_offset();
  keyspace_.set_hides_expired_keys(is_replica);
  // A replica passes on its primary's bytes, not its own effects.
  changes_.set_replicas(!is_replica && history_.recording() ? &replicas_ : nullptr);
  local_expiry_.set_active(is_replica && !settings_.replica_read_only);
}

void Replication::tick() {
  link_.tick();
  replicas_.tick();
  full_sync_.start_if_due();
  if (role_.is_replica) return local_expiry_.expire_some();

  const int64_t now_ms = clock_.monotonic_ms();
  if (replicas_.all().empty()) {
    pinged_ms_ = now_ms;
    if (history_.recording() && settings_.repl_backlog_ttl != 0 &&
        now_ms - had_replicas_ms_ > settings_.repl_backlog_ttl * 1000) {
      history_.forget();
      apply_role();
    }
    return;
  }
  had_replicas_ms_ = now_ms;
  if (now_ms - pinged_ms_ >= settings_.repl_ping_replica_period * 1000 &&
      !ack_waits_.stream_is_held()) {
    pinged_ms_ = now_ms;
    replicas_.send("*1\r\n$4\r\nping\r\n");
  }
}

void Replication::end_turn() {
  full_sync_.end_turn();
  link_.end_turn();
  ack_waits_.end_turn();
  replicas_.end_turn();
}

void Replication::write_info(InfoText& text) const {
  text.field("role", role_.is_replica ? "slave" : "master");
  if (role_.is_replica) {
    link_.write_info(text);
    text.field("slave_priority", settings_.replica_priority);
    text.field("slave_read_only", settings_.replica_read_only ? 1 : 0);
    text.field("replica_announced", settings_.replica_announced ? 1 : 0);
  }
  text.field("connected_slaves", replicas_.all().size());
  if (settings_.min_replicas_to_write != 0 && settings_.min_replicas_max_lag != 0) {
    text.field("min_slaves_good_slaves", replicas_.count_good());
  }
  const int64_t now_ms = clock_.monotonic_ms();
  size_t number = 0;
  for (const Replica* replica : replicas_.all()) {
    const bool online = replica->is_online();
    const char* state = online                                         ? "online"
                        : replica->stage == Replica::Stage::kReceiving ? "send_bulk"
                                                                       : "wait_bgsave";
    text.field(fmt::format("slave{}", number++),
               fmt::format("ip={},port={},state={},offset={},lag={}", replica->host(),
                           replica->port, state, replica->acknowledged,
                           online ? (now_ms - replica->heard_ms) / 1000 : 0));
  }
  const std::optional<Failover>& failover = ack_waits_.failover();
  text.field("master_failover_state", !failover                ? "no-failover"
                                      : failover->handing_over ? "failover-in-progress"
                                                               : "waiting-for-sync");
  text.field("master_replid", history_.id());
  text.field("master_replid2", history_.former_id());
  text.field("master_repl_offset", history_.offset());
  text.field("second_repl_offset", history_.former_end());
  text.field("repl_backlog_active", history_.recording() ? 1 : 0);
  text.field("repl_backlog_size", settings_.repl_backlog_size);
  text.field("repl_backlog_first_byte_offset", history_.recording() ? history_.first_offset() : 0);
  text.field("repl_backlog_histlen", history_.backlog_length());
}

}  // namespace cowbell
