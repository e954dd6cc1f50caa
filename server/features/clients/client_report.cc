#include "server/features/clients/client_report.h"

#include <fmt/core.h>

#include "server/core/access_control.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/transactions.h"
#include "server/features/pubsub/pubsub.h"
#include "server/features/pubsub/tracking.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

std::string ClientReport::flags_of(const Client& client) const {
  const TrackingOptions* tracking = tracking_.options_of(client);
  const Transaction* transaction = transactions_.find(client);
  const std::initializer_list<std::pair<bool, char>> letters{
      {client.is_monitor, 'O'},
      {client.kind == Client::Kind::kReplica, 'S'},
      {client.kind == Client::Kind::kPrimary, 'M'},
      {client.subscriptions != 0, 'P'},
      {client.in_multi, 'x'},
      {client.waiting != Client::Waiting::kNo, 'b'},
      {tracking != nullptr, 't'},
      {tracking != nullptr && tracking->redirect_broken, 'R'},
      {tracking != nullptr && tracking->broadcast, 'B'},
      {transaction != nullptr && transaction->touched, 'd'},
      {client.closing == Client::Closing::kAfterReply, 'c'},
      {client.closing == Client::Closing::kNow, 'A'},
      {client.link != nullptr && client.link->facts().is_unix, 'U'},
      {client.reads_replicas, 'r'},
      {client.no_evict, 'e'},
      {client.no_touch, 'T'},
      {client.is_import_source, 'I'}};
  std::string flags;
  for (const auto& [applies, letter] : letters) {
    if (applies) flags += letter;
  }
  return flags.empty() ? "N" : flags;
}

std::string_view to_client_name(std::string_view word, std::string_view what) {
  for (const char character : word) {
    if (character < '!' || character > '~')
      refuse(fmt::format("{} cannot contain spaces, newlines or special characters.", what));
  }
  return word;
}

std::string ClientReport::describe(const Client& client) const {
  static const LinkFacts kNoLink;
  static const Buffer kNoInput;
  const LinkFacts& facts = client.link != nullptr ? client.link->facts() : kNoLink;
  const Buffer& input = client.link != nullptr ? client.link->input() : kNoInput;
  const Buffer& output = client.reply.buffer();
  const size_t unsent = client.output_bytes();
  const TrackingOptions* tracking = tracking_.options_of(client);
  const Transaction* transaction = transactions_.find(client);
  const int64_t now_ms = keyspace_.now_ms();
  const auto count = [&](Subscription kind) { return pubsub_.count(client, kind); };
  // There is one output buffer, which stands for Redis's list of replies. Arguments are not copied.
  return fmt::format(
      "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db={} sub={} psub={} ssub={} "
      "multi={} qbuf={} qbuf-free={} argv-mem=0 multi-mem={} rbs={} rbp={} obl=0 oll={} omem={} "
      "tot-mem={} events={} cmd={} user={} redir={} resp={} lib-name={} lib-ver={} watch={} "
      "tot-cmds={}",
      client.id, facts.address, facts.local_address, facts.descriptor, client.name,
      (now_ms - client.connected_unix_ms) / 1000, (now_ms - client.active_unix_ms) / 1000,
      flags_of(client), client.database, count(Subscription::kChannel),
      count(Subscription::kPattern), count(Subscription::kShard),
      client.in_multi ? int64_t(transaction->queue.size()) : -1, input.size(), input.room(),
      client.queued_bytes, output.capacity(), output.size(), unsent == 0 ? 0 : 1, unsent,
      sizeof client + client.buffer_bytes(), unsent == 0 ? "r" : "rw",
      client.last_command != nullptr ? client.last_command->name : "NULL",
      client.user != nullptr ? client.user->name() : "(superuser)",
      tracking != nullptr ? int64_t(tracking->redirect) : -1, client.reply.resp3() ? 3 : 2,
      client.library_name, client.library_version,
      transaction != nullptr ? transaction->watched.size() : 0, client.commands_run);
}

}  // namespace cowbell
