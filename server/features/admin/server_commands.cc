#include <fmt/core.h>
#include "common/clock.h"
#include "common/log.h"
#include "common/version.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/info.h"
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/features/admin/commands.h"

namespace cowbell {
namespace {

struct ServerParts {
  const Clock& clock;
  const Info& info;
  Shutdown& shutdown;
  const ScriptStatus& script_status;
};

void basic_ping(Call& call) {
  if (call.size() > 2) call.refuse_arity();
  Reply& reply = call.reply();
  if (call.client().subscriptions != 0 && !reply.resp3()) {
    reply.array(2);
    reply.bulk("pong");
    reply.bulk(call.size() == 2 ? call[1] : "");
  } else {
    call.size() == 2 ? reply.bulk(call[1]) : reply.status("PONG");
  }
}

void basic_echo(Call& call) { call.reply().bulk(call[1]); }

void basic_quit(Call& call) {
  call.reply().ok();
  call.client().close(Client::Closing::kAfterReply);
}

void basic_lolwut(Call& call) {
  if (call.size() >= 3 && call.is(1, "version")) to_integer(call[2]);
  call.reply().verbatim(fmt::format("More cowbell! Cowbell {}, answering as Redis ver. {}\n",
                                    version(), kRedisVersion));
}

void basic_time(Call& call, ServerParts parts) {
  const int64_t now_us = parts.clock.unix_us();
  call.reply().array(2);
  call.reply().bulk_integer(now_us / 1'000'000);
  call.reply().bulk_integer(now_us % 1'000'000);
}

void basic_info(Call& call, ServerParts parts) {
  call.reply().verbatim(parts.info.text(call.words().subspan(1)));
}

void basic_shutdown(Call& call, ServerParts parts) {
  ShutdownRequest request;
  bool aborts = false;
  for (size_t i = 1; i < call.size(); ++i) {
    if (call.is(i, "save") || call.is(i, "nosave")) {
      if (request.save == !call.is(i, "save")) refuse_syntax();
      request.save = call.is(i, "save");
    } else if (call.is(i, "now")) {
      request.now = true;
    } else if (call.is(i, "force")) {
      request.force = true;
    } else if (call.is(i, "safe")) {
      // It guards a cluster's votes, so there is nothing for it to refuse.
    } else if (call.is(i, "failover")) {
      refuse("SHUTDOWN FAILOVER is only supported in cluster mode.");
    } else if (call.is(i, "abort")) {
      aborts = true;
    } else {
      refuse_syntax();
    }
  }
  Shutdown& shutdown = parts.shutdown;
  if (aborts) {
    if (request.save || request.now || request.force) refuse_syntax();
    if (!shutdown.abort()) refuse("No shutdown in progress.");
    return call.reply().ok();
  }
  const std::string& busy_error = parts.script_status.busy_error;
  if (!busy_error.empty() && request.save != false) refuse_with_code(busy_error);
  log::notice("Stopping at a client's request");
  shutdown.begin(request, &call.client());
}

}  // namespace

void add_server_commands(CommandTable& table, const Clock& clock, const Info& info,
                         Shutdown& shutdown, const ScriptStatus& script_status) {
  // clang-format off
  static constexpr FeatureCommand<ServerParts> kCommands[] = {
    {"echo", basic_echo, 2, kLoading | kStale | kFast, kAclConnection, {}, "Gives its argument back."},
    {"info", basic_info, -1, kLoading | kStale, kAclDangerous, {}, "Describes the server."},
    {"lolwut", basic_lolwut, -1, kReadOnly | kFast, 0, {}, "Gives the version."},
    {"ping", basic_ping, -1, kFast | kWhileSubscribed, kAclConnection, {}, "Checks that the server answers."},
    {"quit", basic_quit, -1, kNoScript | kLoading | kStale | kFast | kNoAuth | kAllowBusy | kNotQueued | kWhileSubscribed, kAclConnection, {}, "Closes the connection."},
    {"shutdown", basic_shutdown, -1, kAdmin | kNoScript | kLoading | kStale | kNoMulti | kAllowBusy, 0, {}, "Saves and stops the server."},
    {"time", basic_time, 1, kLoading | kStale | kFast, 0, {}, "Gives the server's clock."},
  };
  // clang-format on
  table.add(kCommands, {clock, info, shutdown, script_status});
}

}  // namespace cowbell
