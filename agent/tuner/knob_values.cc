#include "agent/tuner/knob_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "agent/sources/connection.h"
#include "agent/sources/foreign_file.h"
#include "agent/sources/info.h"
#include "agent/sources/shell_words.h"
#include "agent/sources/socket_owner.h"
#include "agent/sources/split.h"
#include "agent/tuner/heap_split.h"
#include "agent/tuner/host_knobs.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr int kSettingTimeoutMs = 3000;

// Changes are rare, so each has a connection of its own and none is kept alive.
Result<std::unique_ptr<Connection>> connect_to(const LiveKnobValues::Locate& locate,
                                               const std::string& target) {
  const Result<std::vector<Endpoint>> endpoints = locate(target);
  COWBELL_TRY(endpoints);
  Result<std::unique_ptr<Connection>> connection = fail(target + " cannot be reached");
  for (const Endpoint& endpoint : *endpoints) {
    if (!connection) connection = Connection::open(endpoint, kSettingTimeoutMs);
  }
  return connection;
}

Result<ServerReply> insist(Connection& connection, const ServerCommand& command) {
  Result<ServerReply> reply = connection.call(command);
  if (reply && reply->is_error()) {
    return fail(fmt::format("the server refused {} {}: {}", command[0], command[1],
                            reply->text.substr(0, 200)));
  }
  return reply;
}

Result<Process> process_behind(const std::string& root, const Connection& connection,
                               const Info& info) {
  return find_socket_owner(root, connection.descriptor(), info.integer("process_id").value_or(0));
}

bool sets_directive(std::string_view config, std::string_view name, std::string_view value) {
  bool sets = false;
  for (const std::string_view line : split_at(config, "\r\n")) {
    const auto words = split_words(line);
    if (words && words->size() == 2 && equals_ignoring_case((*words)[0], name)) {
      sets = equals_ignoring_case((*words)[1], value);
    }
  }
  return sets;
}

// A rewrite saves every setting, so it is asked for only where there was one, or may have been.
bool may_be_in_config_file(const std::string& root, const Connection& connection, const Info& info,
                           const Knob& knob, const std::string& value) {
  const std::string path(info.text("config_file"));
  if (path.empty()) return false;
  if (const Result<Process> process = process_behind(root, connection, info)) {
    if (const Result<std::string> config = read_file_of(root, *process, path)) {
      return sets_directive(*config, knob.name, value);
    }
  }
  // Before 7.0, Redis counts every subcommand of CONFIG as one. And a server that has had only this
  // CONFIG SET has restarted with the value.
  const Info sets = Info::parse_pairs(info.text("cmdstat_config|set"));
  return !info.text("cmdstat_config|rewrite").empty() || sets.integer("calls") <= 1;
}

}  // namespace

Result<KnobValue> LiveKnobValues::read(const Knob& knob, const std::string& target) {
  if (knob.scope == KnobScope::kHost) {
    return read_host_knob(root_, knob).map([&](const std::string& text) {
      return KnobValue{text, read_boot_id(root_)};
    });
  }
  const auto connection = connect_to(locate_, target);
  COWBELL_TRY(connection);
  const auto reply = insist(**connection, {"CONFIG", "GET", std::string(knob.name)});
  COWBELL_TRY(reply);
  const ServerConfig config = to_config(*reply);
  const auto found = config.find(knob.name);
  if (found == config.end()) return fail(fmt::format("the server has no setting {}", knob.name));
  const auto info = insist(**connection, {"INFO", "server"});
  COWBELL_TRY(info);
  return KnobValue{found->second, std::string(Info::parse(info->text).text("run_id"))};
}

Status LiveKnobValues::write(const Knob& knob, const std::string& target,
                             const std::string& value) {
  if (!knob.accepts(value)) return fail(fmt::format("{} cannot be set to {}", knob.name, value));
  if (knob.scope == KnobScope::kHost) return write_host_knob(root_, knob, value);
  const auto connection = connect_to(locate_, target);
  COWBELL_TRY(connection);
  COWBELL_TRY(insist(**connection, {"CONFIG", "SET", std::string(knob.name), value}));
  return {};
}

Status LiveKnobValues::remove_from_config_file(const Knob& knob, const std::string& target,
                                               const std::string& value) {
  const auto connection = connect_to(locate_, target);
  COWBELL_TRY(connection);
  const auto info = insist(**connection, {"INFO", "all"});
  COWBELL_TRY(info);
  if (may_be_in_config_file(root_, **connection, Info::parse(info->text), knob, value)) {
    COWBELL_TRY(insist(**connection, {"CONFIG", "REWRITE"}));
  }
  return {};
}

Status LiveKnobValues::split_heap(const std::string& target, const std::string& instance,
                                  const std::function<bool(int64_t)>& rest) {
  if (!copies_split_huge_pages(KernelVersion::read(""))) return {};
  const auto connection = connect_to(locate_, target);
  // Its heap has gone with it.
  if (!connection && connection.error().code == ECONNREFUSED) return {};
  COWBELL_TRY(connection);
  const auto reply = insist(**connection, {"INFO", "server"});
  COWBELL_TRY(reply);
  const Info info = Info::parse(reply->text);
  if (info.text("run_id") != instance) return {};
  Result<Process> process = process_behind(root_, **connection, info);
  COWBELL_TRY(process);
  const auto pages = HeapPages::open(root_, std::make_shared<Process>(std::move(*process)));
  COWBELL_TRY(pages);
  return agent::split_heap(**pages, rest);
}

std::string server_command(const Endpoint& endpoint, const Knob& knob, const std::string& value) {
  std::string command = "redis-cli";
  const auto add = [&](std::string_view flag, const std::string& word) {
    if (!word.empty()) command += fmt::format(" {} {}", flag, shell_word(word));
  };
  if (endpoint.transport == Endpoint::Transport::kUnix) {
    add("-s", endpoint.host);
  } else {
    add("-h", endpoint.host);
    add("-p", std::to_string(endpoint.port));
  }
  if (endpoint.transport == Endpoint::Transport::kTls) {
    command += " --tls";
    add("--cacert", endpoint.tls.ca);
    add("--cert", endpoint.tls.certificate);
    add("--key", endpoint.tls.key);
  }
  add("--user", endpoint.user);
  if (!endpoint.password.empty()) command += " --askpass";
  return fmt::format("{} CONFIG SET {} {}", command, knob.name, shell_word(value));
}

}  // namespace cowbell::agent
