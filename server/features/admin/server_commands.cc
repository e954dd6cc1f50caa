#include "common/clock.h"
#include "common/log.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command.h"
#include "server/core/info.h"
#include "server/core/server_state.h"
#include "server/core/shutdown.h"

namespace cowbell {
namespace {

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

void basic_time(Call& call) {
  const int64_t now_us = call.services().clock.unix_us();
  call.reply().array(2);
  call.reply().bulk_integer(now_us / 1'000'000);
  call.reply().bulk_integer(now_us % 1'000'000);
}

void basic_info(Call& call) {
  call.reply().verbatim(call.services().info.text(call.words().subspan(1)));
}

void basic_shutdown(Call& call) {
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
    } else if (call.is(i, "abort")) {
      aborts = true;
    } else {
      refuse_syntax();
    }
  }
  Shutdown& shutdown = call.services().shutdown;
  if (aborts) {
    if (request.save || request.now || request.force) refuse_syntax();
    if (!shutdown.abort()) refuse("No shutdown in progress.");
    return call.reply().ok();
  }
  const std::string& busy_error = call.services().state.busy_error;
  if (!busy_error.empty() && request.save != false) refuse_with_code(busy_error);
  log::notice("Stopping at a client's request");
  shutdown.begin(request, &call.client());
}

}  // namespace

CommandFamily server_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"echo", basic_echo, 2, kLoading | kStale | kFast, kAclConnection, {}, "Gives its argument back."},
    {"info", basic_info, -1, kLoading | kStale, kAclDangerous, {}, "Describes the server."},
    {"ping", basic_ping, -1, kFast | kWhileSubscribed, kAclConnection, {}, "Checks that the server answers."},
    {"quit", basic_quit, -1, kNoScript | kLoading | kStale | kFast | kNoAuth | kAllowBusy | kNotQueued | kWhileSubscribed, kAclConnection, {}, "Closes the connection."},
    {"shutdown", basic_shutdown, -1, kAdmin | kNoScript | kLoading | kStale | kNoMulti | kAllowBusy, 0, {}, "Saves and stops the server."},
    {"time", basic_time, 1, kLoading | kStale | kFast, 0, {}, "Gives the server's clock."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
