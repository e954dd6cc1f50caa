// CLIENT, but for the subcommands of client-side caching.

#include <fmt/core.h>

#include "server/core/access_control.h"
#include "server/core/blocking.h"
#include "server/core/call.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/pauses.h"
#include "server/features/clients/client_report.h"
#include "server/features/clients/commands.h"

namespace cowbell {
namespace {

struct ClientParts {
  const Clients& clients;
  const ClientReport& report;
  const AccessControl& access;
  Pauses& pauses;
  Blocking& blocking;
};

std::string_view client_type_of(const Client& client) {
  if (client.kind == Client::Kind::kPrimary) return "master";
  if (client.kind == Client::Kind::kReplica) return "replica";
  return client.subscriptions != 0 ? "pubsub" : "normal";
}

std::string to_client_type(std::string_view word) {
  std::string type = to_lower(word);
  if (type == "slave") return "replica";
  if (type != "master" && type != "replica" && type != "pubsub" && type != "normal") {
    refuse(fmt::format("Unknown client type '{}'", word));
  }
  return type;
}

struct ClientFilter {
  bool matches(const Client& client) const {
    if (client.closing == Client::Closing::kNow || client.link == nullptr) return false;
    const LinkFacts& facts = client.link->facts();
    return (id == 0 || client.id == id) && (type.empty() || client_type_of(client) == type) &&
           (!address || facts.address == *address) &&
           (!local_address || facts.local_address == *local_address) &&
           (user == nullptr || client.user == user) && &client != skipped;
  }

  uint64_t id = 0;
  std::string type;
  std::optional<std::string_view> address;
  std::optional<std::string_view> local_address;
  const Principal* user = nullptr;
  const Client* skipped = nullptr;
};

ClientFilter to_client_filter(const Call& call, ClientParts parts) {
  ClientFilter filter{.skipped = &call.client()};
  for (size_t i = 2; i < call.size(); i += 2) {
    if (i + 1 == call.size()) refuse_syntax();
    const std::string_view value = call[i + 1];
    if (call.is(i, "id")) {
      filter.id = to_integer_in(value, 1, INT64_MAX, "client-id should be greater than 0");
    } else if (call.is(i, "type")) {
      filter.type = to_client_type(value);
    } else if (call.is(i, "addr")) {
      filter.address = value;
    } else if (call.is(i, "laddr")) {
      filter.local_address = value;
    } else if (call.is(i, "user")) {
      filter.user = parts.access.find_user(value);
      if (filter.user == nullptr) refuse(fmt::format("No such user '{}'", value));
    } else if (call.is(i, "skipme") && (call.is(i + 1, "yes") || call.is(i + 1, "no"))) {
      filter.skipped = call.is(i + 1, "yes") ? &call.client() : nullptr;
    } else {
      refuse_syntax();
    }
  }
  return filter;
}

void client_kill(Call& call, ClientParts parts) {
  const bool by_address = call.size() == 3;
  const ClientFilter filter =
      by_address ? ClientFilter{.address = call[2]} : to_client_filter(call, parts);
  int64_t killed = 0;
  for (const auto& [id, client] : parts.clients.all()) {
    if (!filter.matches(*client)) continue;
    client->close(client == &call.client() ? Client::Closing::kAfterReply : Client::Closing::kNow);
    ++killed;
  }
  if (!by_address) return call.reply().integer(killed);
  if (killed == 0) refuse("No such client");
  call.reply().ok();
}

void client_list(Call& call, ClientParts parts) {
  const Clients& clients = parts.clients;
  ClientFilter filter;
  std::string lines;
  const auto add = [&](const Client* client) {
    if (client != nullptr && filter.matches(*client))
      lines += parts.report.describe(*client) + "\n";
  };
  if (call.size() > 3 && call.is(2, "id")) {
    for (const std::string_view id : call.words().subspan(3))
      add(clients.find(to_integer(id, "Invalid client ID")));
  } else {
    if (call.size() != 2 && (call.size() != 4 || !call.is(2, "type"))) refuse_syntax();
    if (call.size() == 4) filter.type = to_client_type(call[3]);
    for (const auto& [id, client] : clients.all()) add(client);
  }
  call.reply().verbatim(lines);
}

void client_info(Call& call, ClientParts parts) {
  call.reply().verbatim(parts.report.describe(call.client()) + "\n");
}
void client_id(Call& call) { call.reply().integer(int64_t(call.client().id)); }

void client_getname(Call& call) {
  if (call.client().name.empty()) return call.reply().null();
  call.reply().bulk(call.client().name);
}

void client_setname(Call& call) {
  call.client().name = to_client_name(call[2]);
  call.reply().ok();
}

void client_no_evict(Call& call) {
  if (!call.is(2, "on") && !call.is(2, "off")) refuse_syntax();
  call.client().no_evict = call.is(2, "on");
  call.reply().ok();
}

void client_reply(Call& call) {
  Client& client = call.client();
  if (call.is(2, "on")) {
    client.replies = Client::Replies::kOn;
    client.reply.ok();
  } else if (call.is(2, "off")) {
    client.replies = Client::Replies::kOff;
  } else if (!call.is(2, "skip")) {
    refuse_syntax();
  } else if (client.replies != Client::Replies::kOff) {
    client.replies = Client::Replies::kSkipNext;
  }
  client.needs_conclusion = true;
}

void client_pause(Call& call, ClientParts parts) {
  if (call.size() > 4) call.refuse_subcommand_syntax();
  if (call.size() == 4 && !call.is(3, "write") && !call.is(3, "all"))
    refuse("CLIENT PAUSE mode must be WRITE or ALL");
  const int64_t milliseconds = to_integer(call[2], "timeout is not an integer or out of range");
  if (milliseconds < 0) refuse("timeout is negative");
  if (milliseconds > INT64_MAX - call.now_ms()) refuse("timeout is out of range");
  parts.pauses.pause(Pauses::Purpose::kClientPause,
                     call.is(3, "write") ? PauseScope::kWrites : PauseScope::kAll,
                     call.now_ms() + milliseconds);
  call.reply().ok();
}

void client_unpause(Call& call, ClientParts parts) {
  parts.pauses.resume(Pauses::Purpose::kClientPause);
  call.reply().ok();
}

void client_unblock(Call& call, ClientParts parts) {
  if (call.size() > 4) call.refuse_subcommand_syntax();
  if (call.size() == 4 && !call.is(3, "timeout") && !call.is(3, "error")) {
    refuse("CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
  }
  Client* client = parts.clients.find(to_integer(call[2]));
  const std::string_view error =
      call.is(3, "error") ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : "";
  call.reply().integer(client != nullptr && parts.blocking.interrupt(*client, error) ? 1 : 0);
}

constexpr uint32_t kClientFlags = kNoScript | kLoading | kStale;
constexpr uint32_t kClientAdminFlags = kClientFlags | kAdmin;

// clang-format off
constexpr FeatureCommand<ClientParts> kClientCommands[] = {
    {"client", nullptr, -2, 0, 0, {}, "Inspects and controls connections."},
    {"client|getname", client_getname, 2, kClientFlags, kAclConnection, {}, "Gives the connection's name."},
    {"client|id", client_id, 2, kClientFlags, kAclConnection, {}, "Gives the connection's id."},
    {"client|info", client_info, 2, kClientFlags, kAclConnection, {}, "Describes the connection."},
    {"client|kill", client_kill, -3, kClientAdminFlags, kAclConnection, {}, "Closes connections by ID, TYPE, USER, ADDR or LADDR."},
    {"client|list", client_list, -2, kClientAdminFlags, kAclConnection, {}, "Describes connections: all, or by TYPE or ID."},
    {"client|no-evict", client_no_evict, 3, kClientAdminFlags, kAclConnection, {}, "Exempts the connection from maxmemory-clients."},
    {"client|pause", client_pause, -3, kClientAdminFlags, kAclConnection, {}, "Holds back ALL or WRITE commands for some milliseconds."},
    {"client|reply", client_reply, 3, kClientFlags, kAclConnection, {}, "Turns replies ON or OFF, or has it SKIP one."},
    {"client|setname", client_setname, 3, kClientFlags, kAclConnection, {}, "Names the connection."},
    {"client|unblock", client_unblock, -3, kClientAdminFlags, kAclConnection, {}, "Ends a client's wait with a TIMEOUT or an ERROR."},
    {"client|unpause", client_unpause, 2, kClientAdminFlags, kAclConnection, {}, "Ends a CLIENT PAUSE."},
    help_row("client|help", kAclConnection),
};
// clang-format on

}  // namespace

void add_client_commands(CommandTable& table, const Clients& clients, const ClientReport& report,
                         const AccessControl& access, Pauses& pauses, Blocking& blocking) {
  table.add(kClientCommands, {clients, report, access, pauses, blocking});
}

}  // namespace cowbell
