#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/transactions.h"
#include "server/features/acl/acl.h"

namespace cowbell {
namespace {

void multi_begin(Call& call) {
  if (call.client().in_multi) refuse("MULTI calls can not be nested");
  call.services().transactions.begin(call.client());
  call.reply().ok();
}

void multi_discard(Call& call) {
  if (!call.client().in_multi) refuse("DISCARD without MULTI");
  call.services().transactions.discard(call.client());
  call.reply().ok();
}

void multi_exec(Call& call) {
  if (!call.client().in_multi) refuse("EXEC without MULTI");
  const Transaction transaction = call.services().transactions.discard(call.client());
  if (transaction.spoiled)
    refuse_with_code("EXECABORT Transaction discarded because of previous errors.");
  if (transaction.touched) return call.reply().null_array();
  call.reply().array(transaction.queue.size());
  for (const Transaction::Queued& queued : transaction.queue) {
    const Arguments words = queued.words.words();
    if (const auto denied = call.services().acl.check(call.client(), *queued.command, words,
                                                      AclContext::kTransaction)) {
      call.reply().error(*denied);
    } else {
      call.services().dispatcher.execute(call.client(), *queued.command, words);
    }
  }
}

void multi_watch(Call& call) {
  if (call.client().in_multi) refuse("WATCH inside MULTI is not allowed");
  for (const std::string_view key : call.words().subspan(1))
    call.services().transactions.watch(call.client(), key);
  call.reply().ok();
}

void multi_unwatch(Call& call) {
  call.services().transactions.unwatch(call.client());
  call.reply().ok();
}

}  // namespace

CommandFamily transaction_commands() {
  constexpr uint32_t kAnyTime = kNoScript | kLoading | kStale | kFast | kAllowBusy;
  // clang-format off
  static constexpr Command kCommands[] = {
    {"discard", multi_discard, 1, kAnyTime | kNotQueued, kAclTransaction, {}, "Abandons a transaction."},
    {"exec", multi_exec, 1, kNoScript | kLoading | kStale | kSkipSlowlog | kNotQueued, kAclTransaction, {}, "Runs a transaction."},
    {"multi", multi_begin, 1, kAnyTime | kNotQueued, kAclTransaction, {}, "Starts queueing a transaction."},
    {"unwatch", multi_unwatch, 1, kAnyTime, kAclTransaction, {}, "Stops watching keys."},
    {"watch", multi_watch, -2, kAnyTime | kNotQueued, kAclTransaction, {keys_in(1, -1, kKeyRO)}, "Has the next transaction fail if these keys change."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
