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
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/push.h"
#include "server/core/server_state.h"
#include "server/core/transactions.h"
#include "server/core/write_log.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/features/diagnostics/monitors.h"
#include "server/features/diagnostics/slow_log.h"
#include "server/features/pubsub/tracking.h"

namespace cowbell {

void Dispatcher::read_time() {
  now_us_ = services_.clock.monotonic_us();
  const int64_t unix_us = services_.clock.unix_us();
  unix_offset_us_ = unix_us - now_us_;
  if (depth_ == 0) services_.keyspace.set_now_ms(unix_us / 1000);
}

void Dispatcher::prepare(const Client& client, std::span<Request> requests) {
  const HashTable& table = services_.keyspace.database(client.database).table();
  std::array<uint64_t, 64> hashes;
  size_t count = 0;
  for (Request& request : requests) {
    request.command = services_.commands.find(request.words);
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
  if (depth_ == 0) services_.keyspace.set_now_ms((now_us_ + unix_offset_us_) / 1000);
  client.active_unix_ms = services_.keyspace.now_ms();

  std::string error;
  const Verdict verdict = admit(services_, client, request, error);
  const size_t reply_start = client.reply.buffer().size();
  if (verdict == Verdict::kRefused) {
    reject(client, command, error);
  } else if (verdict == Verdict::kPostponed) {
    services_.clients.postpone(client);
    return false;
  } else if (client.in_multi && !command->has(kNotQueued)) {
    services_.transactions.queue(client, *command, request.words);
  } else if (depth_ > 0) {
    // One of the few commands that may interrupt a script. It stays out of the script's unit.
    Client* const interrupted = std::exchange(running_client_, &client);
    execute(client, *command, request.words);
    running_client_ = interrupted;
  } else {
    execute_alone(client, *command, request.words);
    services_.blocking.serve_ready();
    return true;
  }
  if (client.needs_conclusion) conclude(client, command, reply_start);
  return true;
}

// CLIENT REPLY, CLIENT CACHING and pushes that were held back, all behind one flag.
void Dispatcher::conclude(Client& client, const KnownCommand* command, size_t reply_start) {
  using enum Client::Replies;
  const std::string_view name = command != nullptr ? command->name : "";
  // Subscriptions are confirmed by pushes, which are never suppressed.
  if ((client.replies == kOff || client.replies == kSkipThis) && !name.ends_with("subscribe") &&
      !client.reply.overflowed()) {
    client.reply.buffer().truncate(reply_start);
  }
  const bool answered =
      client.waiting == Client::Waiting::kNo || services_.blocking.is_retrying(client);
  if (client.replies == kSkipThis && answered) client.replies = kOn;
  if (client.replies == kSkipNext) client.replies = kSkipThis;
  release_pushes(client);
  TrackingOptions* tracking = services_.tracking.options_of(client);
  if (tracking != nullptr && !client.in_multi && !name.starts_with("client|"))
    tracking->caching_given = false;
  client.needs_conclusion =
      client.replies != kOn || (tracking != nullptr && tracking->caching_given);
}

void Dispatcher::show_to_observers(const Client& client, const KnownCommand& command,
                                   Arguments words) {
  if (running_client_ != nullptr)
    services_.tracking.remember_reads(*running_client_, command, words);
  if (!command.has(kSkipMonitor) && !services_.blocking.is_retrying(client))
    services_.monitors.show(client, command, words);
}

void Dispatcher::record_duration(const KnownCommand& command, Arguments words,
                                 int64_t microseconds) {
  const CommandSettings& settings = services_.settings.commands;
  command.stats.microseconds += microseconds;
  if (settings.latency_tracking) command.stats.durations.add(microseconds);
  // The latency monitor counts whole milliseconds. As unsigned, a threshold of -1 is never reached.
  if (uint64_t(microseconds) < std::min<uint64_t>(settings.slowlog_log_slower_than, 1000)) return;
  services_.slow_log.consider(command, words, microseconds);
  services_.latency.record(command.has(kFast) ? "fast-command" : "command", microseconds);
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
    services_.transactions.discard(client);
    if (error.starts_with("ERR ")) error.remove_prefix(4);
    error = abort = fmt::format("EXECABORT Transaction discarded because of: {}", error);
  } else if (client.in_multi) {
    services_.transactions.spoil(client);
  }
  ++client.errors;
  client.reply.error(error);
  services_.stats.count_error(error);
}

void Dispatcher::execute_alone(Client& client, const KnownCommand& command, Arguments words) {
  // DEBUG LOADAOF replays the log from inside a command.
  Client* const outer_client = std::exchange(running_client_, &client);
  const size_t reply_start = client.reply.buffer().size();
  services_.changes.begin_unit();
  execute(client, command, words);
  if (services_.changes.end_unit()) {
    client.log_position = services_.write_log.appended;
    client.replication_offset = services_.state.replication_offset;
  }
  running_client_ = outer_client;
  if (client.needs_conclusion) conclude(client, &command, reply_start);
}

void Dispatcher::execute(Client& client, const KnownCommand& command, Arguments words) {
  // A script may have computed for a while since the clock was last read.
  const int64_t start_us =
      client.kind == Client::Kind::kScript ? services_.clock.monotonic_us() : now_us_;
  Buffer& output = client.reply.buffer();
  const size_t reply_start = output.size();
  services_.keyspace.heap().thaw_if_child_gone();
  Call call(services_, client, command.name, words);
  // A script is shown before the commands that it runs.
  if (command.has(kSkipMonitor) && (command.categories & kAclScripting) != 0)
    services_.monitors.show(client, command, words);
  ++depth_;
  try {
    command.run(call);
  } catch (const Refusal& refusal) {
    if (!client.reply.overflowed()) output.truncate(reply_start);
    client.reply.error(refusal.message);
  }
  --depth_;
  if (call.needs_logging()) services_.changes.log(call.database().number(), words);

  now_us_ = services_.clock.monotonic_us();
  if (client.kind == Client::Kind::kLog) return;
  ++services_.stats.commands_processed;
  command.stats.calls += services_.blocking.is_retrying(client) ? 0 : 1;
  record_duration(command, words, now_us_ - start_us);
  if (output.size() > reply_start && output.data()[reply_start] == '-') {
    ++command.stats.failed;
    ++client.errors;
    services_.stats.count_error(output.view().substr(reply_start + 1));
  }
  if (services_.state.command_observers != 0) show_to_observers(client, command, words);
}

}  // namespace cowbell
