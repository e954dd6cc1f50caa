// CLIENT, but for the subcommands of client-side caching.

#include <fmt/core.h>

#include "server/config/settings.h"
#include "server/core/access_control.h"
#include "server/core/blocking.h"
#include "server/core/call.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/pauses.h"
#include "server/features/clients/client_filter.h"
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

void client_kill(Call& call, ClientParts parts) {
  int64_t killed = 0;
  const auto kill_if = [&](auto matches) {
    for (const auto& [id, client] : parts.clients.all()) {
      if (!matches(*client)) continue;
      client->close(client == &call.client() ? Client::Closing::kAfterReply
                                             : Client::Closing::kNow);
      ++killed;
    }
  };
  if (call.size() > 3) {
    const ClientFilter filter(call, parts.report, parts.access, /*skips_caller=*/true);
    kill_if([&](const Client& client) { return filter.matches(client); });
    return call.reply().integer(killed);
  }
  kill_if([&](const Client& client) {
    return client.closing != Client::Closing::kNow && client.link != nullptr &&
           client.link->facts().address == call[2];
  });
  if (killed == 0) refuse("No such client");
  call.reply().ok();
}

void client_list(Call& call, ClientParts parts) {
  const ClientFilter filter(call, parts.report, parts.access, /*skips_caller=*/false);
  std::string lines;
  for (const auto& [id, client] : parts.clients.all()) {
    if (filter.matches(*client)) lines += parts.report.describe(*client) + "\n";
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

void client_setinfo(Call& call) {
  const bool is_name = call.is(2, "lib-name");
  if (!is_name && !call.is(2, "lib-ver")) refuse(fmt::format("Unrecognized option '{}'", call[2]));
  (is_name ? call.client().library_name : call.client().library_version) =
      to_client_name(call[3], call[2]);
  call.reply().ok();
}

template <bool Client::*kFlag>
void client_switch(Call& call) {
  if (!call.is(2, "on") && !call.is(2, "off")) refuse_syntax();
  call.client().*kFlag = call.is(2, "on");
  call.reply().ok();
}

void client_import_source(Call& call) {
  if (!call.settings().commands.import_mode && !call.is(2, "off"))
    refuse("Server is not in import mode");
  client_switch<&Client::is_import_source>(call);
}

// As in Valkey, a capability that is not known is ignored.
void client_capa(Call& call) {
  for (size_t i = 2; i < call.size(); ++i)
    call.client().follows_redirects |= call.is(i, "redirect");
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
    {"client|capa", client_capa, -3, kClientFlags | kAllowBusy, kAclConnection, {}, "Declares that the client follows a replica's REDIRECT to its primary."},
    {"client|getname", client_getname, 2, kClientFlags, kAclConnection, {}, "Gives the connection's name."},
    {"client|id", client_id, 2, kClientFlags, kAclConnection, {}, "Gives the connection's id."},
    {"client|import-source", client_import_source, 3, kClientFlags, kAclConnection, {}, "Lets a tool that copies data in see expired keys, under import-mode."},
    {"client|info", client_info, 2, kClientFlags, kAclConnection, {}, "Describes the connection."},
    {"client|kill", client_kill, -3, kClientAdminFlags, kAclConnection, {}, "Closes the connections that match filters."},
    {"client|list", client_list, -2, kClientAdminFlags, kAclConnection, {}, "Describes connections: all, or those that match filters."},
    {"client|no-evict", client_switch<&Client::no_evict>, 3, kClientAdminFlags, kAclConnection, {}, "Exempts the connection from maxmemory-clients."},
    {"client|no-touch", client_switch<&Client::no_touch>, 3, kClientFlags, kAclConnection, {}, "Keeps the connection's commands from counting as uses of keys."},
    {"client|pause", client_pause, -3, kClientAdminFlags, kAclConnection, {}, "Holds back ALL or WRITE commands for some milliseconds."},
    {"client|reply", client_reply, 3, kClientFlags, kAclConnection, {}, "Turns replies ON or OFF, or has it SKIP one."},
    {"client|setinfo", client_setinfo, 4, kClientFlags, kAclConnection, {}, "Records the name or the version of the client's library."},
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
