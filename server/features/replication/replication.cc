#include "server/features/replication/replication.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "common/random.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/server_state.h"
#include "server/features/persistence/persistence.h"

namespace cowbell {

Replication::Replication(Services& services) : services_(services) {
  services.hooks.tick.add([this] { tick(); });
  services.persistence.saver().add_aux_fields([this](rdb::AuxFields& aux) { add_position(aux); });
  services.config.on_change({"repl-backlog-size", "replica-read-only"}, [this]() -> Status {
    if (history_.recording()) start_recording();
    apply_role();
    return {};
  });
  services.info.add(InfoSection::kReplication, [this](InfoText& text) { write_info(text); });
  services.info.add(InfoSection::kStats, [this](InfoText& text) {
    text.field("total_net_repl_input_bytes", link_.input_bytes());
    text.field("total_net_repl_output_bytes", replicas_.stats().output_bytes);
    text.field("sync_full", replicas_.stats().full);
    text.field("sync_partial_ok", replicas_.stats().partial);
    text.field("sync_partial_err", replicas_.stats().partial_denied);
    text.field("slave_expires_tracked_keys", local_deadlines_.size());
  });
}

void Replication::take_configured_role() {
  link_.follow(services_.settings.replication.replicaof);
  apply_role();
}

void Replication::resume_from(const rdb::Loaded& loaded) {
  const auto number = [&](std::string_view name) {
    return parse_int64(loaded.find_aux(name).value_or("")).value_or(-1);
  };
  const std::string_view id = loaded.find_aux("repl-id").value_or("");
  const int64_t database = number("repl-stream-db");
  if (id.size() != History::kIdLength || number("repl-offset") < 0 || loaded.due_keys != 0 ||
      database < 0 || database >= services_.keyspace.database_count()) {
    return;
  }
  history_.adopt(std::string(id), number("repl-offset"),
                 services_.settings.replication.repl_backlog_size);
  had_replicas_ms_ = services_.clock.monotonic_ms();
  if (services_.state.is_replica) {
    replicas_.set_database(static_cast<int>(database));
  } else {
    // The stream may have gone on past the snapshot, so what is written now is another one.
    history_.branch(secure_random_hex(History::kIdLength));
  }
  apply_role();
}

void Replication::add_position(rdb::AuxFields& aux) const {
  // In the middle of a write, the data is ahead of the stream.
  const Client* saver = services_.dispatcher.running_client();
  if (!history_.recording() ||
      (saver != nullptr && (services_.dispatcher.nested() || saver->last_command->has(kWrite))))
    return;
  aux.emplace_back("repl-stream-db", std::to_string(std::max(replicas_.database(), 0)));
  aux.emplace_back("repl-id", history_.id());
  aux.emplace_back("repl-offset", std::to_string(history_.offset()));
}

void Replication::follow(const PrimaryAddress& address, PrimaryLink::HandOverDone hand_over) {
  if (address.host.empty()) {
    log::notice("This server is now a primary");
    history_.branch(secure_random_hex(History::kIdLength));
    replicas_.drop_all("it has to learn the stream's new id");
    replicas_.set_database(-1);
    had_replicas_ms_ = services_.clock.monotonic_ms();
  } else {
    log::notice("This server is now a replica of {}:{}", address.host, address.port);
    services_.changes.deliver_to_replicas();
    if (!services_.state.is_replica) {
      services_.blocking.interrupt_all(
          "UNBLOCKED force unblock from blocking operation, instance state changed (master -> "
          "replica?)");
    }
  }
  services_.settings.replication.replicaof = address;
  link_.follow(address, std::move(hand_over));
  apply_role();
}

void Replication::start_recording() {
  history_.record(services_.settings.replication.repl_backlog_size);
  apply_role();
}

void Replication::apply_role() {
  const bool is_replica = !link_.address().host.empty();
  services_.state.is_replica = is_replica;
  services_.state.replication_offset = history_.offset();
  services_.keyspace.set_hides_due_keys(is_replica);
  // A replica passes on its primary's bytes, not its own effects.
  services_.changes.set_replicas(!is_replica && history_.recording() ? &replicas_ : nullptr);
  local_deadlines_.set_active(is_replica && !services_.settings.replication.replica_read_only);
}

void Replication::tick() {
  link_.tick();
  replicas_.tick();
  full_sync_.start_if_due();
  if (services_.state.is_replica) return local_deadlines_.expire_some();

  const ReplicationSettings& settings = services_.settings.replication;
  const int64_t now_ms = services_.clock.monotonic_ms();
  if (replicas_.all().empty()) {
    pinged_ms_ = now_ms;
    if (history_.recording() && settings.repl_backlog_ttl != 0 &&
        now_ms - had_replicas_ms_ > settings.repl_backlog_ttl * 1000) {
      history_.forget();
      apply_role();
    }
    return;
  }
  had_replicas_ms_ = now_ms;
  if (now_ms - pinged_ms_ >= settings.repl_ping_replica_period * 1000 &&
      !catching_up_.stream_is_held()) {
    pinged_ms_ = now_ms;
    replicas_.send("*1\r\n$4\r\nping\r\n");
  }
}

void Replication::write_info(InfoText& text) const {
  const ReplicationSettings& settings = services_.settings.replication;
  text.field("role", services_.state.is_replica ? "slave" : "master");
  if (services_.state.is_replica) {
    link_.write_info(text);
    text.field("slave_priority", settings.replica_priority);
    text.field("slave_read_only", settings.replica_read_only ? 1 : 0);
    text.field("replica_announced", settings.replica_announced ? 1 : 0);
  }
  text.field("connected_slaves", replicas_.all().size());
  if (settings.min_replicas_to_write != 0 && settings.min_replicas_max_lag != 0) {
    text.field("min_slaves_good_slaves", replicas_.count_good());
  }
  const int64_t now_ms = services_.clock.monotonic_ms();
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
  const std::optional<Failover>& failover = catching_up_.failover();
  text.field("master_failover_state", !failover                ? "no-failover"
                                      : failover->handing_over ? "failover-in-progress"
                                                               : "waiting-for-sync");
  text.field("master_replid", history_.id());
  text.field("master_replid2", history_.former_id());
  text.field("master_repl_offset", history_.offset());
  text.field("second_repl_offset", history_.former_end());
  text.field("repl_backlog_active", history_.recording() ? 1 : 0);
  text.field("repl_backlog_size", settings.repl_backlog_size);
  text.field("repl_backlog_first_byte_offset", history_.recording() ? history_.first_offset() : 0);
  text.field("repl_backlog_histlen", history_.backlog_length());
}

}  // namespace cowbell
