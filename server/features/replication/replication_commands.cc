#include <fmt/core.h>

#include <algorithm>

#include "common/clock.h"
#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/status.h"
#include "server/features/replication/commands.h"
#include "server/features/replication/crash_recovery.h"
#include "server/features/replication/replication.h"

namespace cowbell {
namespace {

struct ReplicationParts {
  Replication& replication;
  CrashRecovery& recovery;
  const RoleStatus& role;
  const Clock& clock;
};

// A host ends up in INFO, in the log and in a rewritten configuration.
std::string to_host_name(std::string_view word) {
  constexpr size_t kLongestHostName = 255;
  const auto is_plain = [](char letter) {
    return letter > ' ' && letter < 127 && letter != ',' && letter != '"' && letter != '\'';
  };
  if (word.empty() || word.size() > kLongestHostName ||
      !std::all_of(word.begin(), word.end(), is_plain))
    refuse("Invalid host name");
  return std::string(word);
}

void role_replicaof(Call& call, ReplicationParts parts) {
  Replication& replication = parts.replication;
  if (replication.ack_waits().failover()) refuse("REPLICAOF not allowed while failing over.");
  if (call.client().is_replayed()) refuse("Command is not valid when client is a replica.");
  if (call.is(1, "no") && call.is(2, "one")) {
    parts.recovery.end();
    if (call.on_replica()) replication.follow({});
    return call.reply().ok();
  }
  const int64_t port = to_integer_in(call[2], 0, UINT16_MAX, "Invalid master port");
  const PrimaryAddress address{to_host_name(call[1]), port};
  parts.recovery.end();
  if (address == replication.link().address() && !replication.link().stopped()) {
    return call.reply().status("OK Already connected to specified master");
  }
  replication.follow(address);
  call.reply().ok();
}

void role_sync(Call& call, ReplicationParts parts) {
  Client& client = call.client();
  if (client.kind != Client::Kind::kNormal) refuse("Command is not valid for this client");
  Replication& replication = parts.replication;
  Replicas& replicas = replication.replicas();
  Replica& replica = replicas.of(client);
  if (replica.content != SnapshotContent::kAll && !replica.wants_only_snapshot)
    refuse("Filtered replica requires rdb-only");
  if (parts.recovery.is_running()) {
    if (call.size() > 2) parts.recovery.heard_from(replica, call[1], to_integer(call[2]));
    refuse_with_code("LOADING This primary is recovering from its replicas");
  }
  if (call.is(3, "failover")) {
    if (!call.on_replica()) refuse("PSYNC FAILOVER can't be sent to a master.");
    if (call[1] != replication.history().id())
      refuse("PSYNC FAILOVER replid must match my replid.");
    replication.follow({});
  }
  if (replication.ack_waits().failover())
    refuse_with_code("NOMASTERLINK Can't SYNC while failing over");
  if (call.on_replica() && !parts.role.link_up && !replica.is_recovering_primary)
    refuse_with_code("NOMASTERLINK Can't SYNC while not connected with my master");

  replica.sent_psync = call.size() > 1;
  if (replica.sent_psync && replicas.try_to_continue(replica, call[1], to_integer(call[2]))) return;
  replication.start_recording();
  replicas.await_full_sync(replica);
}

void role_replconf(Call& call, ReplicationParts parts) {
  Replicas& replicas = parts.replication.replicas();
  Replica& replica = replicas.of(call.client());
  // Any reply would land in the middle of a replica's stream.
  if (call.client().kind == Client::Kind::kReplica) {
    if (call.size() > 2 && call.is(1, "ack"))
      replicas.acknowledge(replica, parse_int64(call[2]).value_or(0));
    if (call.is(1, "ack"))
      replica.synced =
          call.size() > 4 && call.is(3, "fack") ? parse_int64(call[4]).value_or(-1) : -1;
    return;
  }
  if (call.size() % 2 == 0) refuse_syntax();
  bool asks_role = false;
  for (size_t i = 1; i < call.size(); i += 2) {
    if (call.is(i, "listening-port")) {
      replica.port = to_integer(call[i + 1]);
    } else if (call.is(i, "ip-address")) {
      replica.announced_host = to_host_name(call[i + 1]);
    } else if (call.is(i, "capa")) {
      replica.takes_marked_snapshot |= call.is(i + 1, "eof");
      replica.takes_new_id |= call.is(i + 1, "psync2");
      asks_role |= call.is(i + 1, "role");
      replica.reads_valkey_format &= !call.is(i + 1, "cowbell");
    } else if (call.is(i, "rdb-only")) {
      replica.wants_only_snapshot = to_integer_in(call[i + 1], 0, 1) == 1;
    } else if (call.is(i, "rdb-filter-only")) {
      if (!call[i + 1].empty() && !call.is(i + 1, "functions"))
        refuse(fmt::format("Unsupported rdb-filter-only option: {}", call[i + 1]));
      replica.content =
          call[i + 1].empty() ? SnapshotContent::kNothing : SnapshotContent::kFunctions;
    } else if (call.is(i, "recovering-primary")) {
      replica.is_recovering_primary = call.client().may_read_stale = true;
    } else if (call.is(i, "ack") || call.is(i, "getack")) {
      return;
    } else if (call.is(i, "version")) {  // Redis never gives its version.
      replica.reads_valkey_format = true;
    } else {
      refuse(fmt::format("Unrecognized REPLCONF option: {}", call[i]));
    }
  }
  asks_role&& call.on_replica() ? call.reply().raw("+REPLICA\r\n") : call.reply().ok();
}

void role_describe(Call& call, ReplicationParts parts) {
  Replication& replication = parts.replication;
  Reply& reply = call.reply();
  if (call.on_replica()) {
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(replication.link().address().host);
    reply.integer(replication.link().address().port);
    reply.bulk(replication.link().stage_name());
    return reply.integer(parts.role.link_up ? replication.history().offset() : -1);
  }
  std::vector<Replica*> online = replication.replicas().all();
  std::erase_if(online, [](const Replica* replica) { return !replica->is_online(); });
  reply.array(3);
  reply.bulk("master");
  reply.integer(replication.history().offset());
  reply.array(online.size());
  for (const Replica* replica : online) {
    reply.array(3);
    reply.bulk(replica->host());
    reply.bulk_integer(replica->port);
    reply.bulk_integer(replica->acknowledged);
  }
}

int64_t to_ack_deadline(const Call& call, std::string_view milliseconds) {
  const int64_t timeout_ms = to_integer(milliseconds, "timeout is not an integer or out of range");
  if (timeout_ms < 0) refuse("timeout is negative");
  if (timeout_ms > INT64_MAX - call.now_ms()) refuse("timeout is out of range");
  return timeout_ms == 0 ? 0 : call.now_ms() + timeout_ms;
}

void role_wait(Call& call, ReplicationParts parts) {
  if (call.on_replica()) {
    refuse(
        "WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a "
        "replica is configured to be writable (which is not the default) writes to replicas are "
        "just local and are not propagated.");
  }
  const int64_t wanted = to_integer(call[1]);
  const int64_t deadline_ms = to_ack_deadline(call, call[2]);
  Replication& replication = parts.replication;
  const auto reached =
      int64_t(replication.replicas().count_reaching(call.client().replication_offset));
  if (reached >= wanted || !call.may_block()) return call.reply().integer(reached);
  replication.ack_waits().wait(call.client(), wanted, deadline_ms);
}

void role_wait_for_syncs(Call& call, ReplicationParts parts) {
  const bool locally = to_integer_in(call[1], 0, 1) == 1;
  const int64_t wanted = to_non_negative(call[2]);
  const int64_t deadline_ms = to_ack_deadline(call, call[3]);
  if (call.on_replica()) {
    refuse(
        "WAITAOF cannot be used with replica instances. Please also note that writes to replicas "
        "are just local and are not propagated.");
  }
  if (locally && !call.settings().persistence.appendonly)
    refuse("WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
  parts.replication.ack_waits().wait_for_syncs(call.client(), locally, wanted, deadline_ms,
                                               call.may_block());
}

Failover read_failover(const Call& call, ReplicationParts parts) {
  Failover failover;
  for (size_t i = 1; i < call.size(); ++i) {
    if (call.is(i, "timeout") && i + 1 < call.size() && failover.deadline_ms == 0) {
      const int64_t timeout_ms = to_integer(call[++i]);
      if (timeout_ms <= 0) refuse("FAILOVER timeout must be greater than 0");
      failover.deadline_ms = parts.clock.monotonic_ms() + std::min(timeout_ms, INT64_MAX / 2);
    } else if (call.is(i, "to") && i + 2 < call.size() && failover.target.host.empty()) {
      failover.target.port = to_integer(call[i + 2]);
      failover.target.host = to_host_name(call[i + 1]);
      i += 2;
    } else if (call.is(i, "force") && !failover.force) {
      failover.force = true;
    } else {
      refuse_syntax();
    }
  }
  return failover;
}

void role_failover(Call& call, ReplicationParts parts) {
  Replication& replication = parts.replication;
  AckWaits& ack_waits = replication.ack_waits();
  if (call.size() == 2 && call.is(1, "abort")) {
    if (!ack_waits.failover()) refuse("No failover in progress.");
    ack_waits.abort_failover("a client asked for that");
    return call.reply().ok();
  }
  const Failover failover = read_failover(call, parts);
  const std::vector<Replica*>& replicas = replication.replicas().all();
  if (ack_waits.failover()) refuse("FAILOVER already in progress.");
  if (call.on_replica()) refuse("FAILOVER is not valid when server is a replica.");
  if (replicas.empty()) refuse("FAILOVER requires connected replicas.");
  if (failover.force && (failover.deadline_ms == 0 || failover.target.host.empty())) {
    refuse("FAILOVER with force option requires both a timeout and target HOST and IP.");
  }
  if (!failover.target.host.empty()) {
    const auto target = std::find_if(replicas.begin(), replicas.end(), [&](const Replica* replica) {
      return failover.target == PrimaryAddress{replica->host(), replica->port};
    });
    if (target == replicas.end()) refuse("FAILOVER target HOST and PORT is not a replica.");
    if (!(*target)->is_online()) refuse("FAILOVER target replica is not online.");
  }
  ack_waits.begin_failover(failover);
  call.reply().ok();
}

}  // namespace

void add_replication_commands(CommandTable& table, Replication& replication,
                              CrashRecovery& recovery, const RoleStatus& role, const Clock& clock) {
  constexpr uint32_t kSyncs = kAdmin | kNoScript | kNoAsyncLoading | kNoMulti | kWhileRecovering;
  constexpr uint32_t kChangesRole =
      kAdmin | kNoScript | kStale | kNoAsyncLoading | kWhileRecovering;
  // clang-format off
  static constexpr FeatureCommand<ReplicationParts> kCommands[] = {
    {"failover", role_failover, -1, kAdmin | kNoScript | kStale, 0, {}, "Changes places with a replica, losing no write."},
    {"psync", role_sync, -3, kSyncs, 0, {}, "Asks for the stream of writes from an offset."},
    {"replconf", role_replconf, -1, kAdmin | kNoScript | kLoading | kStale | kAllowBusy, 0, {}, "Tells a primary about a replica."},
    {"replicaof", role_replicaof, 3, kChangesRole, 0, {}, "Follows a primary, or stops following one."},
    {"role", role_describe, 1, kNoScript | kLoading | kStale | kFast, kAclAdmin | kAclDangerous, {}, "Gives the server's role."},
    {"slaveof", role_replicaof, 3, kChangesRole, 0, {}, "The old name of REPLICAOF."},
    {"sync", role_sync, 1, kSyncs, 0, {}, "Asks for a snapshot and the writes after it."},
    {"wait", role_wait, 3, kNoScript, kAclConnection, {}, "Waits until replicas have this connection's writes."},
    {"waitaof", role_wait_for_syncs, 4, kNoScript | kBlocking, kAclConnection, {}, "Waits until this connection's writes are synced to AOFs, here or on replicas."},
  };
  // clang-format on
  table.add(kCommands, {replication, recovery, role, clock});
}

}  // namespace cowbell
