#include "server/core/admission.h"

#include <fmt/core.h>

#include "server/config/settings.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/server_state.h"
#include "server/core/transactions.h"
#include "server/core/write_log.h"
#include "server/features/acl/acl.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/store/keyspace/evictor.h"

namespace cowbell {
namespace {

// EXEC is judged by the commands that it will run.
struct EffectiveFlags {
  uint32_t of_any;
  uint32_t of_all;
};

EffectiveFlags effective_flags(Services& services, const Client& client,
                               const KnownCommand& command) {
  if (!client.in_multi || command.name != "exec") return {command.flags, command.flags};
  const Transaction& transaction = *services.transactions.find(client);
  return {command.flags | transaction.flags_of_any, command.flags & transaction.flags_of_all};
}

bool make_room_for_command(Services& services) {
  const ServerState& state = services.state;
  if (!services.evictor.has_work() || state.loading || !state.busy_error.empty()) return true;
  if (state.paused != PauseScope::kNone) return true;
  if (state.is_replica && services.settings.replication.replica_ignore_maxmemory) return true;
  const uint64_t busy_before_us = services.evictor.stats().busy_us;
  const bool has_room = services.evictor.make_room();
  services.latency.record("eviction-cycle",
                          int64_t(services.evictor.stats().busy_us - busy_before_us));
  return has_room;
}

}  // namespace

Verdict admit(Services& services, Client& client, const Request& request, std::string& error) {
  const auto refused = [&error](std::string_view why) {
    error = why;
    return Verdict::kRefused;
  };
  if (client.kind == Client::Kind::kReplica &&
      (request.command == nullptr || request.command->name != "replconf")) {
    return refused("ERR A replica may send only REPLCONF");
  }
  if (request.command == nullptr)
    return refused(services.commands.unknown_command_error(request.words));
  const KnownCommand& command = *request.command;
  if (!command.takes(request.words.size())) return refused(CommandTable::arity_error(command.name));
  ServerState& state = services.state;
  const EffectiveFlags flags = effective_flags(services, client, command);
  const bool writes = (flags.of_any & kWrite) != 0;

  if (!client.is_replayed()) {
    if (command.has(kProtected)) {
      if (const auto why = services.acl.check_protected(client, command)) return refused(*why);
    }
    if (!client.authenticated && !command.has(kNoAuth))
      return refused("NOAUTH Authentication required.");
    if (client.in_multi && command.has(kNoMulti)) {
      return refused("ERR Command not allowed inside a transaction");
    }
    if (client.user != nullptr && !client.user->unrestricted()) {
      if (const auto why =
              services.acl.check(client, command, request.words, AclContext::kTopLevel))
        return refused(*why);
    }

    const bool has_room = make_room_for_command(services);
    if (state.busy_error.empty()) state.out_of_memory = !has_room;
    // Queueing takes memory, whatever the command.
    if (!has_room &&
        ((flags.of_any & kDenyOom) != 0 || (client.in_multi && !command.has(kNotQueued)))) {
      return refused("OOM command not allowed when used memory > 'maxmemory'.");
    }
    if (!state.disk_error.empty() && (writes || command.name == "ping"))
      return refused(state.disk_error);
    if (writes && state.too_few_replicas)
      return refused("NOREPLICAS Not enough good replicas to write.");
    const ReplicationSettings& replication = services.settings.replication;
    if (writes && state.is_replica && replication.replica_read_only) {
      return refused("READONLY You can't write against a read only replica.");
    }
    if (client.subscriptions != 0 && !client.reply.resp3() && !command.has(kWhileSubscribed)) {
      return refused(
          fmt::format("ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
                      "QUIT / RESET are "
                      "allowed in this context",
                      command.name));
    }
    if (state.is_replica && !state.primary_link_up && !replication.replica_serve_stale_data &&
        (flags.of_all & kStale) == 0) {
      return refused(
          "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    }
    if (state.loading && (flags.of_all & kLoading) == 0) {
      return refused("LOADING Redis is loading the dataset in memory");
    }
    if (!state.busy_error.empty() && !command.has(kAllowBusy)) return refused(state.busy_error);
    if (client.is_monitor && (flags.of_any & (kWrite | kReadOnly | kMayReplicate)) != 0) {
      return refused("ERR Replica can't interact with the keyspace");
    }
  }

  if (client.kind == Client::Kind::kLog) return Verdict::kAdmitted;
  if (state.paused != PauseScope::kNone && client.kind != Client::Kind::kReplica &&
      (state.paused == PauseScope::kAll || (flags.of_any & (kWrite | kMayReplicate)) != 0)) {
    return Verdict::kPostponed;
  }
  const bool may_log = writes || ((flags.of_any & kMayReplicate) != 0 && !command.has(kPubSub));
  return services.write_log.full && may_log ? Verdict::kPostponed : Verdict::kAdmitted;
}

}  // namespace cowbell
