#include "server/core/transaction_commands.h"

#include "server/core/access_control.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/transactions.h"

namespace cowbell {
namespace {

struct TransactionParts {
  Transactions& transactions;
  AccessControl& access;
  Dispatcher& dispatcher;
};

void multi_begin(Call& call, TransactionParts parts) {
  if (call.client().in_multi) refuse("MULTI calls can not be nested");
  parts.transactions.begin(call.client());
  call.reply().ok();
}

void multi_discard(Call& call, TransactionParts parts) {
  if (!call.client().in_multi) refuse("DISCARD without MULTI");
  parts.transactions.discard(call.client());
  call.reply().ok();
}

void multi_exec(Call& call, TransactionParts parts) {
  if (!call.client().in_multi) refuse("EXEC without MULTI");
  const Transaction transaction = parts.transactions.discard(call.client());
  if (transaction.spoiled)
    refuse_with_code("EXECABORT Transaction discarded because of previous errors.");
  if (transaction.touched) return call.reply().null_array();
  call.reply().array(transaction.queue.size());
  for (const Transaction::Queued& queued : transaction.queue) {
    if (call.client().interrupted) break;
    const Arguments words = queued.words.words();
    if (const auto denied = parts.access.check(call.client(), *queued.command, words,
                                               call.client().database, AclContext::kTransaction)) {
      call.reply().error(*denied);
    } else {
      parts.dispatcher.execute(call.client(), *queued.command, words);
    }
  }
}

void multi_watch(Call& call, TransactionParts parts) {
  if (call.client().in_multi) refuse("WATCH inside MULTI is not allowed");
  for (const std::string_view key : call.words().subspan(1))
    parts.transactions.watch(call.client(), key);
  call.reply().ok();
}

void multi_unwatch(Call& call, TransactionParts parts) {
  parts.transactions.unwatch(call.client());
  call.reply().ok();
}

}  // namespace

void add_transaction_commands(CommandTable& table, Transactions& transactions,
                              AccessControl& access, Dispatcher& dispatcher) {
  constexpr uint32_t kAnyTime = kNoScript | kLoading | kStale | kFast | kAllowBusy;
  // clang-format off
  static constexpr FeatureCommand<TransactionParts> kCommands[] = {
    {"discard", multi_discard, 1, kAnyTime | kNotQueued, kAclTransaction, {}, "Abandons a transaction."},
    {"exec", multi_exec, 1, kNoScript | kLoading | kStale | kSkipSlowlog | kNotQueued, kAclTransaction, {}, "Runs a transaction."},
    {"multi", multi_begin, 1, kAnyTime | kNotQueued, kAclTransaction, {}, "Starts queueing a transaction."},
    {"unwatch", multi_unwatch, 1, kAnyTime, kAclTransaction, {}, "Stops watching keys."},
    {"watch", multi_watch, -2, kAnyTime | kNotQueued, kAclTransaction, {keys_in(1, -1, kKeyRO)}, "Has the next transaction fail if these keys change."},
  };
  // clang-format on
  table.add(kCommands, {transactions, access, dispatcher});
}

}  // namespace cowbell
