// EVAL, FCALL and SCRIPT.

#include <fmt/core.h>
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/scripting/commands.h"
#include "server/features/scripting/lua/script_flags.h"
#include "server/features/scripting/scripts.h"

namespace cowbell {
namespace {

[[noreturn]] void refuse_unknown_script() {
  refuse_with_code("NOSCRIPT No matching script. Please use EVAL.");
}

size_t script_key_count(const Call& call, std::string_view if_not_a_number = {}) {
  const int64_t count = to_integer(call[2], if_not_a_number);
  if (count > static_cast<int64_t>(call.size()) - 3) {
    refuse("Number of keys can't be greater than number of args");
  }
  if (count < 0) refuse("Number of keys can't be negative");
  return count;
}

void run_cached_script(Call& call, Scripts& scripts, const Script& script, size_t keys) {
  const Arguments words = call.words().subspan(3);
  scripts.run(call, Scripts::Dialect::kEval,
              {script.function, script.sha, words.first(keys), words.subspan(keys)}, script.flags);
}

const Script& add_script(Scripts& scripts, std::string_view source, ScriptCache::Keeping keeping) {
  const Result<const Script*> script = scripts.cache().add(source, keeping);
  if (!script) refuse(script.error().message);
  return **script;
}

void script_eval(Call& call, Scripts& scripts) {
  const size_t keys = script_key_count(call);
  run_cached_script(call, scripts, add_script(scripts, call[1], ScriptCache::Keeping::kWhileRoom),
                    keys);
}

void script_evalsha(Call& call, Scripts& scripts) {
  if (call[1].size() != 40) refuse_unknown_script();
  const size_t keys = script_key_count(call);
  const Script* script = scripts.cache().find(call[1]);
  if (script == nullptr) refuse_unknown_script();
  run_cached_script(call, scripts, *script, keys);
}

void script_fcall(Call& call, Scripts& scripts) {
  const ScriptFunction* function = scripts.libraries().find(call[1]);
  if (function == nullptr) refuse("Function not found");
  const size_t keys = script_key_count(call, "Bad number of keys provided");
  const Arguments words = call.words().subspan(3);
  scripts.run(call, Scripts::Dialect::kFunctions,
              {function->callback, function->name, words.first(keys), words.subspan(keys)},
              function->flags);
}

void script_load(Call& call, Scripts& scripts) {
  call.reply().bulk(add_script(scripts, call[2], ScriptCache::Keeping::kUntilFlush).sha);
}

void script_exists(Call& call, Scripts& scripts) {
  call.reply().array(call.size() - 2);
  for (const std::string_view sha : call.words().subspan(2)) {
    call.reply().integer(scripts.cache().find(sha) != nullptr ? 1 : 0);
  }
}

void script_show(Call& call, Scripts& scripts) {
  const Script* script = scripts.cache().find(call[2]);
  if (script == nullptr) refuse_with_code("NOSCRIPT No matching script.");
  call.reply().bulk(script->source);
}

void script_flush(Call& call, Scripts& scripts) {
  if (call.size() != 2 && (call.size() != 3 || !(call.is(2, "sync") || call.is(2, "async")))) {
    refuse("SCRIPT FLUSH only support SYNC|ASYNC option");
  }
  scripts.cache().clear();
  call.reply().ok();
}

void script_kill(Call& call, Scripts& scripts) {
  scripts.kill(Scripts::Dialect::kEval);
  call.reply().ok();
}

void script_debug(Call& call) {
  if (call.size() > 4) call.refuse_arity();
  if (call.size() == 4 && !call.is(3, "lua"))
    refuse(fmt::format("No scripting engine found with name '{}' to enable debug", call[3]));
  if (call.is(2, "yes") || call.is(2, "sync")) refuse("Cowbell has no Lua debugger");
  if (!call.is(2, "no")) refuse("Use SCRIPT DEBUG YES/SYNC/NO");
  call.reply().ok();
}

constexpr uint32_t kRunsScript = kNoScript | kStale | kSkipMonitor | kNoMandatoryKeys;
constexpr KeySpec kScriptKeys = keys_counted_at(2, kKeyRW | kKeyAccess | kKeyUpdate);
constexpr KeySpec kScriptReadKeys = keys_counted_at(2, kKeyRO | kKeyAccess);

// clang-format off
constexpr FeatureCommand<Scripts&> kScriptingCommands[] = {
    {"eval", script_eval, -3, kRunsScript | kMayReplicate, kAclScripting, {kScriptKeys}, "Runs a Lua script."},
    {"evalsha", script_evalsha, -3, kRunsScript | kMayReplicate, kAclScripting, {kScriptKeys}, "Runs a cached script."},
    {"fcall", script_fcall, -3, kRunsScript | kMayReplicate, kAclScripting, {kScriptKeys}, "Runs a function of a loaded library."},
    {"eval_ro", script_eval, -3, kRunsScript | kReadOnly, kAclScripting, {kScriptReadKeys}, "Runs a Lua script, which may not write."},
    {"evalsha_ro", script_evalsha, -3, kRunsScript | kReadOnly, kAclScripting, {kScriptReadKeys}, "Runs a cached script, which may not write."},
    {"fcall_ro", script_fcall, -3, kRunsScript | kReadOnly, kAclScripting, {kScriptReadKeys}, "Runs a function that has the no-writes flag."},
    {"script", nullptr, -2, 0, 0, {}, "Manages the cache of scripts."},
    {"script|debug", script_debug, -3, kNoScript, kAclScripting, {}, "Accepts NO. There is no debugger."},
    {"script|exists", script_exists, -3, kNoScript, kAclScripting, {}, "Tells which of the given SHA-1s are cached."},
    {"script|flush", script_flush, -2, kNoScript, kAclScripting, {}, "Empties the cache."},
    {"script|help", reply_with_help, 2, kLoading | kStale, kAclScripting, {}, "Lists the subcommands."},
    {"script|kill", script_kill, 2, kNoScript | kAllowBusy, kAclScripting, {}, "Ends the running script, unless it has written."},
    {"script|load", script_load, 3, kNoScript | kStale, kAclScripting, {}, "Caches a script, and gives its SHA-1."},
    {"script|show", script_show, 3, kNoScript | kStale, kAclScripting, {}, "Gives the source of a cached script."},
};
// clang-format on

}  // namespace

void add_script_commands(CommandTable& table, Scripts& scripts) {
  table.add(kScriptingCommands, scripts);
  table.set_only_reads("eval",
                       [](Arguments words) { return ScriptCache::declares_no_writes(words[1]); });
  const auto declares_no_writes = [](const auto* script) {
    return script != nullptr && (script->flags & kNoWrites) != 0;
  };
  table.set_only_reads("evalsha", [=, &scripts](Arguments words) {
    return declares_no_writes(scripts.cache().find(words[1]));
  });
  table.set_only_reads("fcall", [=, &scripts](Arguments words) {
    return declares_no_writes(scripts.libraries().find(words[1]));
  });
}

}  // namespace cowbell
