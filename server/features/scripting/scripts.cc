#include "server/features/scripting/scripts.h"

#include <fmt/core.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/access_control.h"
#include "server/core/admission.h"
#include "server/core/call.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/shutdown.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/features/scripting/lua/script_flags.h"

namespace cowbell {
namespace {

constexpr const char* kScriptOutOfMemory =
    "OOM command not allowed when used memory > 'maxmemory'.";

std::string busy_error_for(Scripts::Dialect dialect) {
  return fmt::format(
      "BUSY Redis is busy running a script. You can only call {} KILL or SHUTDOWN NOSAVE.",
      dialect == Scripts::Dialect::kEval ? "SCRIPT" : "FUNCTION");
}

}  // namespace

Scripts::Scripts(const Clock& clock, Host& host, const CommandSettings& settings,
                 ScriptStatus& script_status, ServerStats& stats, const CommandTable& commands,
                 Clients& clients, ChangeFeed& changes, const Shutdown& shutdown,
                 AccessControl& access, const Admission& admission, Dispatcher& dispatcher,
                 Info& info)
    : clock_(clock),
      host_(host),
      settings_(settings),
      script_status_(script_status),
      stats_(stats),
      commands_(commands),
      clients_(clients),
      changes_(changes),
      shutdown_(shutdown),
      access_(access),
      admission_(admission),
      dispatcher_(dispatcher),
      cache_(settings.script_max_memory),
      libraries_(clock, settings.script_max_memory) {
  client_.kind = Client::Kind::kScript;
  info.add(InfoSection::kMemory, [this](InfoText& text) {
    const size_t of_scripts = cache_.interpreter().memory();
    const size_t of_functions = libraries_.interpreter().memory();
    text.bytes("used_memory_lua", of_scripts);
    text.field("used_memory_vm_eval", of_scripts);
    text.field("used_memory_vm_functions", of_functions);
    text.bytes("used_memory_vm_total", of_scripts + of_functions);
    text.field("used_memory_scripts_eval", cache_.source_bytes());
    text.field("number_of_cached_scripts", cache_.size());
    text.field("number_of_functions", libraries_.function_count());
    text.field("number_of_libraries", libraries_.all().size());
  });
  info.add(InfoSection::kStats,
           [this](InfoText& text) { text.field("evicted_scripts", cache_.evicted()); });
}

std::string Scripts::why_not_write(const Client& caller) const {
  return caller.is_replayed() ? "" : std::string(admission_.write_error());
}

const std::string& Scripts::busy_error() const { return script_status_.busy_error; }

std::string Scripts::why_not_start(const Client& caller, unsigned flags, bool read_only) const {
  if (admission_.is_stale() && (flags & kAllowStale) == 0 && !caller.is_replayed()) {
    return "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.";
  }
  if ((flags & (kUndeclared | kNoWrites)) != 0) return "";
  if (admission_.out_of_memory() && (flags & kAllowOom) == 0 && !caller.is_replayed()) {
    return kScriptOutOfMemory;
  }
  if (std::string error = why_not_write(caller); !error.empty()) return error;
  return read_only ? "ERR Can not execute a script with write flag using *_ro command." : "";
}

std::string Scripts::why_not_run(const KnownCommand* command, Arguments words) {
  const Client& caller = run_->call.client();
  if (command == nullptr) return "ERR Unknown Redis command called from script";
  if (!command->takes(words.size())) {
    return "ERR Wrong number of args calling Redis command from script";
  }
  if (command->has(kNoScript)) return "ERR This Redis command is not allowed from script";
  if (auto denied = access_.check(caller, *command, words, client_.database, AclContext::kScript))
    return std::move(*denied);
  if (admission_.is_stale() && !command->has(kStale)) {
    return "ERR Can not execute the command on a stale replica";
  }
  if ((run_->flags & kNoWrites) != 0 && command->has(kWrite | kMayReplicate)) {
    return "ERR Write commands are not allowed from read-only scripts.";
  }
  // Once a script has written, stopping it would leave its work half done.
  if (run_->wrote || !command->has(kWrite)) return "";
  if (std::string error = why_not_write(caller); !error.empty()) return error;
  const bool lacks_room = admission_.out_of_memory() && command->has(kDenyOom) &&
                          (run_->flags & kAllowOom) == 0 && !caller.is_replayed();
  return lacks_room ? kScriptOutOfMemory : "";
}

void Scripts::run(Call& call, Dialect dialect, const Invocation& invocation, unsigned flags) {
  const bool read_only = call.name().ends_with("_ro");
  if (std::string error = why_not_start(call.client(), flags, read_only); !error.empty()) {
    refuse_with_code(std::move(error));
  }
  client_.database = call.client().database;
  client_.user = call.client().user;
  client_.no_touch = call.client().no_touch;
  client_.reply.set_resp3(false);
  client_.reply.set_limit(settings_.script_max_memory);
  run_.emplace(Run{dialect, invocation.name, flags | (read_only ? kNoWrites : 0U), call,
                   clock_.monotonic_ms()});
  Interpreter& interpreter =
      dialect == Dialect::kEval ? cache_.interpreter() : libraries_.interpreter();
  ScriptFailure failure = interpreter.run(invocation, *this, call.reply());
  run_.reset();
  client_.reply.buffer().clear();
  client_.reply.buffer().trim();
  if (!std::exchange(script_status_.busy_error, {}).empty()) clients_.resume_postponed();
  // Half of a script that SHUTDOWN NOSAVE ended, or of the transaction around it, must be neither
  // repeated anywhere nor acknowledged.
  if (shutdown_.stopped()) {
    changes_.abandon_unit();
    call.client().close(Client::Closing::kNow);
    call.client().interrupted = true;
  }
  set_outlets(true, true);
  if (failure.error.empty()) return;
  if (failure.from_command) stats_.uncount_error(failure.error);
  refuse_with_code(std::move(failure.error));
}

std::string_view Scripts::run_command(Arguments words) {
  Reply& reply = client_.reply;
  reply.buffer().clear();
  const KnownCommand* command = commands_.find(words);
  if (const std::string error = why_not_run(command, words); !error.empty()) {
    if (command != nullptr) ++command->stats.rejected;
    stats_.count_error(error);
    reply.error(error);
    return reply.buffer().view();
  }
  run_->wrote |= command->has(kWrite);
  client_.last_command = command;
  dispatcher_.execute(client_, *command, words);
  if (reply.overflowed()) {
    const bool was_resp3 = reply.resp3();
    reply = Reply();
    reply.set_resp3(was_resp3);
    reply.set_limit(settings_.script_max_memory);
    reply.error("ERR The command's reply is larger than 'script-max-memory' allows");
    stats_.count_error("ERR");
  }
  return reply.buffer().view();
}

Result<bool> Scripts::permits(Arguments words) {
  const KnownCommand* command = commands_.find(words);
  if (command == nullptr) return fail("ERR Invalid command passed to redis.acl_check_cmd()");
  if (!command->takes(words.size()))
    return fail("ERR Wrong number of args for redis.acl_check_cmd()");
  const Principal* user = run_->call.client().user;
  return user == nullptr || user->permits(*command, words, client_.database);
}

void Scripts::set_outlets(bool log, bool replicas) { changes_.open_outlets(log, replicas); }

std::string_view Scripts::check_in() {
  const int64_t threshold = settings_.busy_reply_threshold;
  const int64_t now = clock_.monotonic_ms();
  if (!run_->killed && threshold != 0 && now - run_->started_ms >= threshold && now != served_ms_) {
    if (script_status_.busy_error.empty()) {
      log::warning("The script {} is still running after {} ms; other clients now get BUSY",
                   run_->name, now - run_->started_ms);
      script_status_.busy_error = busy_error_for(run_->dialect);
    }
    served_ms_ = now;
    host_.serve_meanwhile();
    run_->killed |= shutdown_.stopped();
  }
  return run_->killed ? "ERR Script killed by user with SCRIPT KILL..." : "";
}

void Scripts::kill(Dialect dialect) {
  if (!run_) refuse_with_code("NOTBUSY No scripts in execution right now.");
  if (run_->call.client().is_replayed()) {
    refuse_with_code(
        "UNKILLABLE The busy script was sent by a master instance in the context of replication "
        "and cannot be killed.");
  }
  if (run_->wrote) {
    refuse_with_code(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can "
        "either wait the script termination or kill the server in a hard way using the SHUTDOWN "
        "NOSAVE command.");
  }
  if (run_->dialect != dialect) refuse_with_code(busy_error_for(run_->dialect));
  run_->killed = true;
}

}  // namespace cowbell
