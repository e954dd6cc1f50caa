// FUNCTION.

#include <fmt/core.h>

#include <bit>

#include "common/clock.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/scripting/commands.h"
#include "server/features/scripting/lua/script_flags.h"
#include "server/features/scripting/scripts.h"
#include "server/formats/rdb/payload.h"

namespace cowbell {
namespace {

struct FunctionParts {
  Scripts& scripts;
  const Clock& clock;
};

// A library that a primary accepted must load however slow this machine is.
int64_t library_time_limit_ms(const Call& call) { return call.client().is_replayed() ? 0 : 500; }

void function_load(Call& call, FunctionParts parts) {
  for (size_t i = 2; i + 1 < call.size(); ++i) {
    if (!call.is(i, "replace")) refuse(fmt::format("Unknown option given: {}", call[i]));
  }
  const Result<std::string> name = parts.scripts.libraries().load(
      call.words().back(), call.size() > 3, library_time_limit_ms(call));
  if (!name) refuse(name.error().message);
  call.changed_everything(1);
  call.reply().bulk(*name);
}

void function_delete(Call& call, FunctionParts parts) {
  if (!parts.scripts.libraries().remove(call[2])) refuse("Library not found");
  call.changed_everything(1);
  call.reply().ok();
}

void function_flush(Call& call, FunctionParts parts) {
  if (call.size() > 3) call.refuse_subcommand_syntax();
  if (call.size() == 3 && !call.is(2, "sync") && !call.is(2, "async")) {
    refuse("FUNCTION FLUSH only supports SYNC|ASYNC option");
  }
  parts.scripts.libraries().clear();
  call.changed_everything(1);
  call.reply().ok();
}

void function_dump(Call& call, FunctionParts parts) {
  const bool compress = call.settings().persistence.rdbcompression;
  call.reply().bulk(rdb::dump_libraries(parts.scripts.libraries().sources(), compress));
}

void function_restore(Call& call, FunctionParts parts) {
  using Existing = FunctionLibraries::Existing;
  if (call.size() > 4) call.refuse_subcommand_syntax();
  const Existing existing = call.is(3, "flush")     ? Existing::kFlush
                            : call.is(3, "replace") ? Existing::kReplace
                                                    : Existing::kRefuse;
  if (call.size() == 4 && existing == Existing::kRefuse && !call.is(3, "append")) {
    refuse("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.");
  }
  const std::optional<rdb::Payload> payload = rdb::Payload::open(call[2]);
  if (!payload) refuse("DUMP payload version or checksum are wrong");
  const Result<std::vector<std::string>> sources = payload->libraries();
  if (!sources) refuse(sources.error().message);
  const Status restored =
      parts.scripts.libraries().restore(*sources, existing, library_time_limit_ms(call));
  if (!restored) refuse(restored.error().message);
  call.changed_everything(1);
  call.reply().ok();
}

void describe_function(Reply& reply, const ScriptFunction& function) {
  reply.map(3);
  reply.bulk("name");
  reply.bulk(function.name);
  reply.bulk("description");
  function.description ? reply.bulk(*function.description) : reply.null();
  reply.bulk("flags");
  reply.set(std::popcount(function.flags));
  for (size_t bit = 0; bit < kScriptFlagNames.size(); ++bit) {
    if ((function.flags >> bit & 1) != 0) reply.status(kScriptFlagNames[bit]);
  }
}

void describe_library(Reply& reply, const FunctionLibrary& library, bool with_code) {
  reply.map(with_code ? 4 : 3);
  reply.bulk("library_name");
  reply.bulk(library.name);
  reply.bulk("engine");
  reply.bulk("LUA");
  reply.bulk("functions");
  reply.array(library.functions.size());
  for (const auto& [key, function] : library.functions) describe_function(reply, function);
  if (!with_code) return;
  reply.bulk("library_code");
  reply.bulk(library.source);
}

void function_list(Call& call, FunctionParts parts) {
  bool with_code = false;
  std::optional<std::string_view> pattern;
  for (size_t i = 2; i < call.size(); ++i) {
    if (!with_code && call.is(i, "withcode")) {
      with_code = true;
    } else if (!pattern && call.is(i, "libraryname")) {
      if (++i == call.size()) refuse("library name argument was not given");
      pattern = call[i];
    } else {
      refuse(fmt::format("Unknown argument {}", call[i]));
    }
  }
  const Reply::Deferred list = call.reply().defer();
  size_t length = 0;
  for (const auto& [name, library] : parts.scripts.libraries().all()) {
    if (pattern && !glob_matches(*pattern, name, true)) continue;
    describe_library(call.reply(), *library, with_code);
    ++length;
  }
  call.reply().finish(list, length);
}

void function_stats(Call& call, FunctionParts parts) {
  const std::optional<Scripts::Run>& run = parts.scripts.running();
  if (run && run->dialect == Scripts::Dialect::kEval) {
    refuse_with_code(parts.scripts.busy_error());
  }
  Reply& reply = call.reply();
  reply.map(2);
  reply.bulk("running_script");
  if (run) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(run->name);
    reply.bulk("command");
    reply.array(run->call.size());
    for (const std::string_view word : run->call.words()) reply.bulk(word);
    reply.bulk("duration_ms");
    reply.integer(parts.clock.monotonic_ms() - run->started_ms);
  } else {
    reply.null();
  }
  reply.bulk("engines");
  reply.map(1);
  reply.bulk("LUA");
  reply.map(2);
  reply.bulk("libraries_count");
  reply.integer(static_cast<int64_t>(parts.scripts.libraries().all().size()));
  reply.bulk("functions_count");
  reply.integer(static_cast<int64_t>(parts.scripts.libraries().function_count()));
}

void function_kill(Call& call, FunctionParts parts) {
  parts.scripts.kill(Scripts::Dialect::kFunctions);
  call.reply().ok();
}

// clang-format off
constexpr FeatureCommand<FunctionParts> kFunctionCommands[] = {
    {"function", nullptr, -2, 0, 0, {}, "Manages libraries of functions."},
    {"function|delete", function_delete, 3, kWrite | kNoScript, kAclScripting, {}, "Deletes a library."},
    {"function|dump", function_dump, 2, kNoScript, kAclScripting, {}, "Gives all libraries as a payload for FUNCTION RESTORE."},
    {"function|flush", function_flush, -2, kWrite | kNoScript, kAclScripting, {}, "Deletes all libraries."},
    {"function|help", reply_with_help, 2, kLoading | kStale, kAclScripting, {}, "Lists the subcommands."},
    {"function|kill", function_kill, 2, kNoScript | kAllowBusy, kAclScripting, {}, "Ends the running function, unless it has written."},
    {"function|list", function_list, -2, kNoScript, kAclScripting, {}, "Describes libraries and their functions."},
    {"function|load", function_load, -3, kWrite | kDenyOom | kNoScript, kAclScripting, {}, "Loads a library from its source."},
    {"function|restore", function_restore, -3, kWrite | kDenyOom | kNoScript, kAclScripting, {}, "Loads all the libraries of a payload, or none."},
    {"function|stats", function_stats, 2, kNoScript | kAllowBusy, kAclScripting, {}, "Describes the running function, and counts those that are loaded."},
};
// clang-format on

}  // namespace

void add_function_commands(CommandTable& table, Scripts& scripts, const Clock& clock) {
  table.add(kFunctionCommands, {scripts, clock});
}

}  // namespace cowbell
