#include "server/core/admission.h"

#include <fmt/core.h>
#include <algorithm>

#include "server/config/settings.h"
#include "server/core/access_control.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/observers.h"
#include "server/core/pauses.h"
#include "server/core/status.h"
#include "server/core/transactions.h"
#include "server/store/keyspace/evictor.h"

namespace cowbell {
namespace {

// EXEC is judged by the commands that it will run.
struct EffectiveFlags {
  uint32_t of_any;
  uint32_t of_all;
};

EffectiveFlags effective_flags(const Transactions& transactions, const Client& client,
                               const KnownCommand& command) {
  if (!client.in_multi || command.name != "exec") return {command.flags, command.flags};
  const Transaction& transaction = *transactions.find(client);
  return {command.flags | transaction.flags_of_any, command.flags & transaction.flags_of_all};
}

bool may_change(const KnownCommand& command, Arguments words) {
  return command.has(kWrite | kMayReplicate) && !(command.only_reads && command.only_reads(words));
}

}  // namespace

bool Admission::make_room() {
  // An empty server counts no memory, yet under such a limit even its first key would not fit.
  constexpr int64_t kLeastUsefulLimit = 4096;
  const int64_t limit = settings_.keyspace.maxmemory;
  const bool holds_nothing = limit != 0 && limit < kLeastUsefulLimit;
  if (!evictor_.has_work() && !holds_nothing) return true;
  if (status_.load.loading || !status_.script.busy_error.empty()) return true;
  if (pauses_.scope() != PauseScope::kNone) return true;
  if (status_.role.is_replica && settings_.replication.replica_ignore_maxmemory) return true;
  if (pauses_.importing())
    return limit == 0 || (!holds_nothing && evictor_.counted_bytes() <= size_t(limit));
  const uint64_t busy_before_us = evictor_.stats().busy_us;
  const bool has_room = evictor_.make_room();
  latency_.record("eviction-cycle", int64_t(evictor_.stats().busy_us - busy_before_us));
  return has_room && !holds_nothing;
}

bool Admission::may_change_data(const Client& client, const Request& request) const {
  if (!client.in_multi || request.command->name != "exec")
    return may_change(*request.command, request.words);
  return std::ranges::any_of(transactions_.find(client)->queue,
                             [](const Transaction::Queued& queued) {
                               return may_change(*queued.command, queued.words.words());
                             });
}

std::string_view Admission::write_error() const {
  if (!status_.disk.error.empty()) return status_.disk.error;
  if (status_.stream.too_few_replicas) return "NOREPLICAS Not enough good replicas to write.";
  if (status_.role.is_replica && settings_.replication.replica_read_only) {
    return "READONLY You can't write against a read only replica.";
  }
  return {};
}

bool Admission::is_stale() const {
  return status_.role.is_replica && !status_.role.link_up &&
         !settings_.replication.replica_serve_stale_data;
}

Verdict Admission::admit(Client& client, const Request& request, std::string& error) {
  const auto refused = [&error](std::string_view why) {
    error = why;
    return Verdict::kRefused;
  };
  if (client.kind == Client::Kind::kReplica &&
      (request.command == nullptr || request.command->name != "replconf")) {
    return refused("ERR A replica may send only REPLCONF");
  }
  if (request.command == nullptr) return refused(commands_.unknown_command_error(request.words));
  const KnownCommand& command = *request.command;
  if (!command.takes(request.words.size())) return refused(CommandTable::arity_error(command.name));
  const EffectiveFlags flags = effective_flags(transactions_, client, command);
  const bool writes = (flags.of_any & kWrite) != 0;

  if (!client.is_replayed()) {
    if (command.has(kProtected)) {
      if (const auto why = access_.check_protected(client, command)) return refused(*why);
    }
    if (!client.authenticated && !command.has(kNoAuth))
      return refused("NOAUTH Authentication required.");
    if (client.in_multi && command.has(kNoMulti)) {
      return refused("ERR Command not allowed inside a transaction");
    }
    if (client.user != nullptr && !client.user->unrestricted()) {
      const int database = client.in_multi ? kDatabaseNotKnown : client.database;
      if (const auto why =
              access_.check(client, command, request.words, database, AclContext::kTopLevel))
        return refused(*why);
    }

    if (!status_.recovery.error.empty() && (flags.of_all & kLoading) == 0 &&
        !command.has(kWhileRecovering)) {
      return refused(status_.recovery.error);
    }
    if (client.follows_redirects && status_.role.is_replica &&
        (writes || ((flags.of_any & kReadOnly) != 0 && !client.reads_replicas))) {
      const PrimaryAddress& primary = settings_.replication.replicaof;
      return refused(fmt::format("REDIRECT {}:{}", primary.host, primary.port));
    }

    const bool has_room = make_room();
    if (status_.script.busy_error.empty()) out_of_memory_ = !has_room;
    if (!has_room && (flags.of_any & kDenyOom) != 0)
      return refused("OOM command not allowed when used memory > 'maxmemory'.");
    if (writes) {
      if (const std::string_view why = write_error(); !why.empty()) return refused(why);
    } else if (!status_.disk.error.empty() && command.name == "ping") {
      return refused(status_.disk.error);
    }
    if (client.subscriptions != 0 && !client.reply.resp3() && !command.has(kWhileSubscribed)) {
      return refused(
          fmt::format("ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
                      "QUIT / RESET are "
                      "allowed in this context",
                      command.name));
    }
    if (is_stale() && (flags.of_all & kStale) == 0 && !client.may_read_stale) {
      return refused(
          "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    }
    if (status_.load.loading && (flags.of_all & kLoading) == 0) {
      return refused("LOADING Redis is loading the dataset in memory");
    }
    if (!status_.script.busy_error.empty() && !command.has(kAllowBusy))
      return refused(status_.script.busy_error);
    if (client.is_monitor && (flags.of_any & (kWrite | kReadOnly | kMayReplicate)) != 0) {
      return refused("ERR Replica can't interact with the keyspace");
    }
  }

  if (client.kind == Client::Kind::kLog) return Verdict::kAdmitted;
  if (pauses_.scope() != PauseScope::kNone && client.kind != Client::Kind::kReplica &&
      (pauses_.scope() == PauseScope::kAll || may_change_data(client, request))) {
    return Verdict::kPostponed;
  }
  const bool may_log = writes || ((flags.of_any & kMayReplicate) != 0 && !command.has(kPubSub));
  return status_.write_log.full && may_log ? Verdict::kPostponed : Verdict::kAdmitted;
}

}  // namespace cowbell
