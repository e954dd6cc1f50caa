#include "server/core/dispatcher.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/admission.h"
#include "server/core/blocking.h"
#include "server/core/call.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/observers.h"
#include "server/core/push.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/core/transactions.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Dispatcher::Dispatcher(const Clock& clock, const Settings& settings, Keyspace& keyspace,
                       const RoleStatus& role, const StreamStatus& stream_status,
                       const WriteLog& write_log, ServerStats& stats, CallStack& calls,
                       const CommandTable& commands, const CommandObservers& observers,
                       Clients& clients, Transactions& transactions, Blocking& blocking,
                       ChangeFeed& changes, Admission& admission, const Hooks& hooks)
    : clock_(clock),
      settings_(settings),
      keyspace_(keyspace),
      stream_status_(stream_status),
      write_log_(write_log),
      stats_(stats),
      calls_(calls),
      commands_(commands),
      observers_(observers),
      clients_(clients),
      transactions_(transactions),
      blocking_(blocking),
      changes_(changes),
      admission_(admission),
      hooks_(hooks),
      scope_{settings, keyspace, role, calls, blocking, changes} {}

void Dispatcher::read_time() {
  now_us_ = clock_.monotonic_us();
  const int64_t unix_us = clock_.unix_us();
  unix_offset_us_ = unix_us - now_us_;
  if (calls_.depth == 0) keyspace_.set_now_ms(unix_us / 1000);
}

void Dispatcher::prepare(const Client& client, std::span<Request> requests) {
  const HashTable& table = keyspace_.database(client.database).table();
  std::array<uint64_t, 64> hashes;
  size_t count = 0;
  for (Request& request : requests) {
    request.command = commands_.find(request.words);
    if (request.command == nullptr) continue;
    const KeySpec& spec = request.command->keys[0];
    if (spec.kind != KeySpec::Kind::kRange) continue;
    const size_t end = spec.last < 0 ? request.words.size()
                                     : std::min<size_t>(spec.last + 1, request.words.size());
    for (size_t i = spec.first; i < end && count < hashes.size(); i += spec.step) {
      hashes[count] = table.hash(request.words[i]);
      table.prefetch_bucket(hashes[count++]);
    }
  }
  read_time();
  for (size_t i = 0; i < count; ++i) table.prefetch_item(hashes[i]);
}

bool Dispatcher::submit(Client& client, Arguments words) {
  Request request{words};
  prepare(client, {&request, 1});
  return submit(client, request);
}

bool Dispatcher::submit(Client& client, const Request& request) {
  const KnownCommand* command = request.command;
  client.last_command = command;
  if (calls_.depth == 0) keyspace_.set_now_ms((now_us_ + unix_offset_us_) / 1000);
  client.active_unix_ms = keyspace_.now_ms();

  std::string error;
  const Verdict verdict = admission_.admit(client, request, error);
  const size_t reply_start = client.reply.buffer().size();
  if (verdict == Verdict::kRefused) {
    reject(client, command, error);
  } else if (verdict == Verdict::kPostponed) {
    clients_.postpone(client);
    return false;
  } else if (client.in_multi && !command->has(kNotQueued)) {
    transactions_.queue(client, *command, request.words);
  } else if (calls_.depth > 0) {
    // One of the few commands that may interrupt a script. It stays out of the script's unit.
    Client* const interrupted = std::exchange(calls_.client, &client);
    execute(client, *command, request.words);
    calls_.client = interrupted;
  } else {
    execute_alone(client, *command, request.words);
    serve_blocked();
    return true;
  }
  if (client.needs_conclusion) conclude(client, command, reply_start);
  return true;
}

void Dispatcher::serve_blocked() {
  if (!blocking_.has_ready()) return;
  // A key may have expired during the transaction or script that made it.
  if (calls_.depth == 0) keyspace_.set_now_ms((now_us_ + unix_offset_us_) / 1000);
  blocking_.serve_ready([this](Client& client, const KnownCommand& command, Arguments words) {
    execute_alone(client, command, words);
  });
}

// What few replies need: CLIENT REPLY, CLIENT CACHING and pushes that were held back. They share
// one flag, so that an ordinary command tests only that.
void Dispatcher::conclude(Client& client, const KnownCommand* command, size_t reply_start) {
  using enum Client::Replies;
  const std::string_view name = command != nullptr ? command->name : "";
  // Subscriptions are confirmed by pushes, which are never suppressed.
  if ((client.replies == kOff || client.replies == kSkipThis) && !name.ends_with("subscribe") &&
      !client.reply.overflowed()) {
    client.reply.buffer().truncate(reply_start);
  }
  const bool answered = client.waiting == Client::Waiting::kNo || blocking_.is_retrying(client);
  if (client.replies == kSkipThis && answered) client.replies = kOn;
  if (client.replies == kSkipNext) client.replies = kSkipThis;
  release_pushes(client);
  client.needs_conclusion = client.replies != kOn;
  for (CommandObserver* observer : observers_.all())
    client.needs_conclusion |= observer->after_reply(client, name);
}

void Dispatcher::record_duration(const KnownCommand& command, Arguments words,
                                 int64_t microseconds) {
  const CommandSettings& settings = settings_.commands;
  command.stats.microseconds += microseconds;
  if (settings.latency_tracking) command.stats.durations.add(microseconds);
  // The latency monitor counts whole milliseconds. As unsigned, a threshold of -1 is never reached.
  if (uint64_t(microseconds) < std::min<uint64_t>(settings.slowlog_log_slower_than, 1000)) return;
  hooks_.slow_command(command, words, microseconds);
}

void Dispatcher::record_size(const KnownCommand& command, Arguments words, size_t reply_bytes) {
  constexpr size_t kMostFramingBytes = 16;
  size_t at_most = kMostFramingBytes;
  for (const std::string_view word : words) at_most += word.size() + kMostFramingBytes;
  // As unsigned, a threshold of -1 is never reached.
  if (at_most > size_t(settings_.commands.commandlog_request_larger_than) ||
      reply_bytes >= size_t(settings_.commands.commandlog_reply_larger_than)) {
    hooks_.large_command(command, words, reply_bytes);
  }
}

void Dispatcher::reject(Client& client, const KnownCommand* command, std::string_view error) {
  if (command != nullptr) ++command->stats.rejected;
  // The reply would land in the middle of its stream.
  if (client.kind == Client::Kind::kReplica) {
    log::warning("Closing a replica: {}", error);
    return client.close(Client::Closing::kNow);
  }
  std::string abort;
  if (command != nullptr && command->name == "exec") {
    transactions_.discard(client);
    if (error.starts_with("ERR ")) error.remove_prefix(4);
    error = abort = fmt::format("EXECABORT Transaction discarded because of: {}", error);
  } else if (client.in_multi) {
    transactions_.spoil(client);
  }
  ++client.errors;
  client.reply.error(error);
  stats_.count_error(error);
}

void Dispatcher::execute_alone(Client& client, const KnownCommand& command, Arguments words) {
  // DEBUG LOADAOF replays the log from inside a command.
  Client* const outer_client = std::exchange(calls_.client, &client);
  const size_t reply_start = client.reply.buffer().size();
  changes_.begin_unit();
  const bool imports =
      client.is_import_source && settings_.commands.import_mode && !keyspace_.replaying();
  if (imports) keyspace_.set_replaying(true);
  execute(client, command, words);
  if (imports) keyspace_.set_replaying(false);
  if (changes_.end_unit()) {
    client.log_position = write_log_.appended;
    client.replication_offset = stream_status_.offset;
  }
  calls_.client = outer_client;
  if (client.needs_conclusion) conclude(client, &command, reply_start);
}

void Dispatcher::execute(Client& client, const KnownCommand& command, Arguments words) {
  // A script may have computed for a while since the clock was last read.
  const int64_t start_us = client.kind == Client::Kind::kScript ? clock_.monotonic_us() : now_us_;
  Buffer& output = client.reply.buffer();
  const size_t reply_start = output.size();
  keyspace_.heap().thaw_if_child_gone();
  Call call(scope_, client, command, words);
  if (command.has(kSkipMonitor) && (command.categories & kAclScripting) != 0) {
    for (CommandObserver* observer : observers_.all())
      observer->before_script(client, command, words);
  }
  const size_t bytes_before = command.has(kWrite) ? keyspace_.live_bytes() : SIZE_MAX;
  const KnownCommand* const outer_command = std::exchange(calls_.command, &command);
  ++calls_.depth;
  try {
    command.run(call);
  } catch (const Refusal& refusal) {
    if (!client.reply.overflowed()) output.truncate(reply_start);
    client.reply.error(refusal.message);
  }
  --calls_.depth;
  calls_.command = outer_command;
  if (call.needs_logging()) changes_.log(call.database().number(), words);

  now_us_ = clock_.monotonic_us();
  if (client.kind == Client::Kind::kLog) return;
  ++stats_.commands_processed;
  const bool retried = blocking_.is_retrying(client);
  command.stats.calls += retried ? 0 : 1;
  client.commands_run += retried ? 0 : 1;
  const size_t reply_bytes = output.size() - std::min(output.size(), reply_start);
  if (calls_.depth == 0) record_size(command, words, reply_bytes);
  record_duration(command, words, now_us_ - start_us);
  if (output.size() > reply_start && output.data()[reply_start] == '-') {
    ++command.stats.failed;
    ++client.errors;
    stats_.count_error(output.view().substr(reply_start + 1));
  }
  if (CommandSampler* sampler = observers_.sampler()) {
    const size_t grown = std::max(keyspace_.live_bytes(), bytes_before) - bytes_before;
    sampler->count(command, words, client.database, grown, !keyspace_.access_log().empty());
  }
  for (CommandObserver* observer : observers_.all()) {
    observer->after_command(client, command, words, retried);
    if (calls_.depth == 0) observer->after_request(command, words, now_us_ - start_us, reply_bytes);
  }
}

}  // namespace cowbell
