#include "agent/watch/server_link.h"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "agent/model/units.h"
#include "agent/sources/socket_owner.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kConfigPeriodUs = 30'000'000;
constexpr int64_t kRefusalMemoryUs = 300'000'000;

std::shared_ptr<const ServerConfig> config_without_secrets(const ServerReply& reply) {
  ServerConfig config = to_config(reply);
  std::erase_if(config, [](const auto& entry) {
    return entry.first.ends_with("pass") || entry.first.ends_with("auth");
  });
  return std::make_shared<ServerConfig>(std::move(config));
}

// The slow log has a command as it was typed, and rename-command makes passwords of such names.
std::string public_name(std::string_view typed, const std::vector<Info::Row>& statistics) {
  const std::string name = to_upper(plain_text(typed, 32));
  const bool is_public = std::ranges::any_of(statistics, [&](const Info::Row& row) {
    return to_upper(row.name.substr(0, row.name.find('|'))) == name;
  });
  return is_public ? name : "";
}

void take_slow_commands(const ServerReply& reply, ServerPoll& poll) {
  if (reply.elements.empty()) return;
  const std::vector<Info::Row> statistics = poll.info.rows("cmdstat_");
  for (const ServerReply& entry : reply.elements) {
    const std::vector<ServerReply>& parts = entry.elements;
    if (parts.size() < 4 || parts[3].elements.empty() || parts[2].integer < 0) continue;
    poll.slow_commands.push_back({parts[0].integer, parts[1].integer, parts[2].integer,
                                  public_name(parts[3].elements[0].text, statistics)});
  }
}

void take_latency_spikes(const ServerReply& reply, ServerPoll& poll) {
  for (const ServerReply& entry : reply.elements) {
    const std::vector<ServerReply>& parts = entry.elements;
    if (parts.size() < 3) continue;
    poll.latency_spikes.push_back(
        {plain_text(parts[0].text, 64), parts[1].integer, parts[2].integer});
  }
}

Failure refusal_of_info(const std::string& reply) {
  if (reply.starts_with("ERR max number")) return Failure(Error{kTooManyClients, EUSERS});
  if (reply.starts_with("DENIED")) return Failure(Error{kProtectedModeRefusal, EACCES});
  return Failure(Error{reply.starts_with("NOAUTH")
                           ? "the server needs a password"
                           : "the server refused INFO: " + plain_text(reply, 120),
                       EACCES});
}

}  // namespace

// A wait counts only as far as a timeout has proved the server silent, plus one short step. The
// time at which the agent gets to read the reply would include the agent's own delays.
Result<ServerReply> ServerLink::await_reply() {
  while (true) {
    const int64_t now_us = clock_.monotonic_us();
    const int64_t silent_ms = (exchange_.answered_us - exchange_.asked_us) / 1000;
    const int64_t step_ms = silent_ms < patience_ms_ ? patience_ms_ - silent_ms
                                                     : std::clamp<int64_t>(silent_ms / 16, 5, 100);
    Result<ServerReply> reply = connection_->receive(static_cast<int>(step_ms));
    if (reply || reply.error().code != ETIMEDOUT) {
      const int64_t proved_us = silent_ms < patience_ms_
                                    ? exchange_.asked_us + int64_t{patience_ms_} * 1000 - 1
                                    : exchange_.answered_us + step_ms * 1000;
      exchange_.answered_us = std::min(clock_.monotonic_us(), proved_us);
      return reply;
    }
    exchange_.answered_us = now_us + step_ms * 1000;
    if (!while_waiting_(exchange_)) return fail("the agent is stopping");
  }
}

Result<std::vector<ServerReply>> ServerLink::ask(const std::vector<ServerCommand>& commands) {
  std::vector<ServerCommand> allowed = commands;
  std::erase_if(allowed, [&](const ServerCommand& command) { return refused_.contains(command); });
  std::vector<ServerReply> replies(commands.size());
  exchange_ = {};
  for (bool busy = true; busy;) {
    const Status sent = connection_->send(allowed);
    if (exchange_.asked_us == 0) exchange_.asked_us = exchange_.answered_us = clock_.monotonic_us();
    COWBELL_TRY(sent);
    busy = false;
    for (size_t i = 0; i < commands.size(); ++i) {
      if (refused_.contains(commands[i])) continue;
      Result<ServerReply> reply = await_reply();
      // A server that turns a client away says why, and hangs up.
      if (!reply && i > 0 && commands[0][0] == "INFO" && replies[0].is_error()) {
        return refusal_of_info(replies[0].text);
      }
      COWBELL_TRY(reply);
      replies[i] = std::move(*reply);
      commands_run_ += !replies[i].is_error();
      busy |= replies[i].is_error() && replies[i].text.starts_with("BUSY ");
    }
    if (!busy) break;
    // A script that runs on answers BUSY, but keeps every client waiting all the same.
    exchange_.answered_us = clock_.monotonic_us();
    exchange_.busy = true;
    if (!while_waiting_(exchange_)) return fail("the agent is stopping");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    // Asking again and again would fill the server's ACL log and its error counts.
    const std::string& text = replies[i].text;
    if (replies[i].is_error() && commands[i][0] != "INFO" &&
        (text.starts_with("NOPERM") || text.starts_with("ERR"))) {
      refused_.insert(commands[i]);
    }
  }
  return replies;
}

Result<Info> ServerLink::heartbeat() {
  const Result<std::vector<ServerReply>> replies = ask({{"INFO", "clients"}});
  COWBELL_TRY(replies);
  return replies->front().is_error() ? Info() : Info::parse(replies->front().text);
}

Result<std::shared_ptr<const ServerPoll>> ServerLink::poll() {
  const int64_t now_us = clock_.monotonic_us();
  if (now_us >= forget_refusals_us_) {
    refused_.clear();
    forget_refusals_us_ = now_us + kRefusalMemoryUs;
  }
  std::vector<ServerCommand> commands{
      {"INFO", "ALL"}, {"SLOWLOG", "LEN"}, {"SLOWLOG", "GET", "16"}, {"LATENCY", "LATEST"}};
  const bool reads_config = now_us >= config_due_us_;
  if (reads_config) commands.push_back({"CONFIG", "GET", "*"});
  const size_t first_on_topology = commands.size();
  topology_.append_to(commands);
  const int64_t own_commands = commands_run_;
  const Result<std::vector<ServerReply>> asked = ask(commands);
  COWBELL_TRY(asked);
  const std::vector<ServerReply>& replies = *asked;
  if (replies[0].is_error()) return refusal_of_info(replies[0].text);

  auto poll = std::make_shared<ServerPoll>();
  poll->own_commands = own_commands;
  poll->asked_us = now_us;
  poll->monotonic_us = clock_.monotonic_us();
  poll->unix_ms = clock_.unix_ms();
  poll->info = Info::parse(replies[0].text);
  if (poll->info.version().empty()) return fail("the server's INFO names no version");
  if (replies[1].type == ServerReply::Type::kInteger) poll->slowlog_length = replies[1].integer;
  take_slow_commands(replies[2], *poll);
  take_latency_spikes(replies[3], *poll);
  topology_.take_answers(std::span(replies).subspan(first_on_topology), *poll);
  TopologyQuestions next(poll->info);
  has_new_questions_ = next != topology_;
  topology_ = std::move(next);

  const std::string_view config_sets = poll->info.text("cmdstat_config|set");
  if (reads_config) {
    config_ = config_without_secrets(replies[4]);
    config_due_us_ = now_us + (poll->info.flag("loading") ? 1 : kConfigPeriodUs);
  } else if (config_sets != config_sets_) {
    config_due_us_ = 0;
  }
  config_sets_ = config_sets;
  poll->config = config_;
  return poll;
}

}  // namespace cowbell::agent
