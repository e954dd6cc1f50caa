#include "agent/tuner/knob_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "agent/sources/connection.h"
#include "agent/sources/info.h"
#include "agent/tuner/host_knobs.h"

namespace cowbell::agent {
namespace {

constexpr int kSettingTimeoutMs = 3000;

// Changes are rare, so each has a connection of its own and none is kept alive.
Result<std::unique_ptr<Connection>> connect_to(const std::vector<Endpoint>& endpoints,
                                               const std::string& target) {
  for (const Endpoint& endpoint : endpoints) {
    if (endpoint.name() == target) return Connection::open(endpoint, kSettingTimeoutMs);
  }
  return fail(target + " is not among the targets");
}

Result<ServerReply> insist(Connection& connection, const ServerCommand& command) {
  Result<ServerReply> reply = connection.call(command);
  if (reply && reply->is_error()) {
    return fail(fmt::format("the server refused {} {}: {}", command[0], command[1],
                            reply->text.substr(0, 200)));
  }
  return reply;
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char character) {
    return std::isalnum(character) ||
           std::string_view("-_./:").find(character) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return word;
  std::string quoted = "'";
  for (const char character : word) {
    quoted += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return quoted + "'";
}

}  // namespace

Result<KnobValue> LiveKnobValues::read(const Knob& knob, const std::string& target) {
  if (knob.scope == KnobScope::kHost) {
    return read_host_knob(root_, knob).map([&](const std::string& text) {
      return KnobValue{text, read_boot_id(root_)};
    });
  }
  const auto connection = connect_to(endpoints_, target);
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
  const auto connection = connect_to(endpoints_, target);
  COWBELL_TRY(connection);
  COWBELL_TRY(insist(**connection, {"CONFIG", "SET", std::string(knob.name), value}));
  return {};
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
