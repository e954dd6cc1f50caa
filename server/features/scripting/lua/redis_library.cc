#include "server/features/scripting/lua/redis_library.h"

#include <string>
#include <vector>

#include "common/log.h"
#include "common/numbers.h"
#include "common/version.h"
#include "server/features/scripting/lua/conversions.h"
#include "server/features/scripting/lua/interpreter.h"
#include "server/features/scripting/lua/sha1.h"

namespace cowbell::lua {
namespace {

constexpr int kToLog = 1;
constexpr int kToReplicas = 2;

ScriptHost& host_of(lua_State* state) { return Interpreter::of(state).host(state); }

int return_error(lua_State* state, std::string_view error) {
  push(state, error);
  wrap_in_table(state, "err");
  return 1;
}

// The words point into the stack. Fails with an error that has its code.
Result<std::vector<std::string_view>> command_words(lua_State* state) {
  const int count = lua_gettop(state);
  if (count == 0) return fail("ERR Please specify at least one argument for this redis lib call");
  std::vector<std::string_view> words(count);
  for (int i = 1; i <= count; ++i) {
    if (lua_type(state, i) == LUA_TNUMBER) {
      // Lua's own conversion keeps only 14 digits.
      push(state, NumberText(lua_tonumber(state, i)));
      lua_replace(state, i);
    } else if (lua_type(state, i) != LUA_TSTRING) {
      return fail("ERR Lua redis lib command arguments must be strings or integers");
    }
    words[i - 1] = text_at(state, i);
  }
  return words;
}

// Pushes the reply, and returns whether it is a success.
bool run_command(lua_State* state) {
  Interpreter::of(state).check_in(state);
  const auto words = command_words(state);
  if (!words) {
    lua_settop(state, 0);
    return_error(state, words.error().message);
    return false;
  }
  std::string_view resp = host_of(state).run_command(*words);
  lua_settop(state, 0);  // The arguments may have filled all the stack that one call can have.
  const bool failed = resp.starts_with('-');
  push_reply(state, resp);
  return !failed;
}

int redis_call(lua_State* state) { return run_command(state) ? 1 : lua_error(state); }

int redis_pcall(lua_State* state) {
  run_command(state);
  return 1;
}

int redis_acl_check_cmd(lua_State* state) {
  const auto words = command_words(state);
  if (!words) raise(state, words.error().message);
  const Result<bool> permitted = host_of(state).permits(*words);
  if (!permitted) raise(state, permitted.error().message);
  lua_pushboolean(state, *permitted);
  return 1;
}

bool has_one_string(lua_State* state) {
  return lua_gettop(state) == 1 && lua_type(state, 1) == LUA_TSTRING;
}

int redis_error_reply(lua_State* state) {
  if (!has_one_string(state)) return return_error(state, "ERR wrong number or type of arguments");
  std::string error = lua_tostring(state, 1);
  if (error.starts_with('-')) error.erase(0, 1);
  if (error.find(' ') == std::string::npos) error.insert(0, "ERR ");
  error.erase(error.find_last_not_of("\r\n") + 1);
  return return_error(state, error);
}

int redis_status_reply(lua_State* state) {
  if (!has_one_string(state)) return return_error(state, "ERR wrong number or type of arguments");
  wrap_in_table(state, "ok");
  return 1;
}

int redis_sha1hex(lua_State* state) {
  if (lua_gettop(state) != 1) raise(state, "ERR wrong number of arguments");
  push(state, to_hex(sha1(text_at(state, 1))));
  return 1;
}

int redis_log(lua_State* state) {
  const int count = lua_gettop(state);
  if (count < 2) raise(state, "ERR redis.log() requires two arguments or more.");
  if (lua_isnumber(state, 1) == 0) raise(state, "ERR First argument must be a number (log level).");
  const long long level = to_integer(lua_tonumber(state, 1));
  if (level < 0 || level > int(log::Level::kWarning)) raise(state, "ERR Invalid debug level.");
  constexpr size_t kLongestLine = 1024;
  std::string line;
  for (int i = 2; i <= count && line.size() < kLongestLine; ++i) {
    if (lua_isstring(state, i) == 0) continue;
    if (i > 2) line += ' ';
    line += text_at(state, i).substr(0, kLongestLine - line.size());
  }
  log::write(static_cast<log::Level>(level), line);
  return 0;
}

int redis_setresp(lua_State* state) {
  if (lua_gettop(state) != 1) raise(state, "ERR redis.setresp() requires one argument.");
  const long long version = to_integer(lua_tonumber(state, 1));
  if (version != 2 && version != 3) raise(state, "ERR RESP version must be 2 or 3.");
  host_of(state).set_resp3(version == 3);
  return 0;
}

int redis_set_repl(lua_State* state) {
  if (lua_gettop(state) != 1) raise(state, "ERR redis.set_repl() requires one argument.");
  const long long outlets = to_integer(lua_tonumber(state, 1));
  if ((outlets & ~(kToLog | kToReplicas)) != 0) {
    raise(state,
          "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
  }
  host_of(state).set_outlets((outlets & kToLog) != 0, (outlets & kToReplicas) != 0);
  return 0;
}

template <bool kAnswer>
int answer(lua_State* state) {
  lua_pushboolean(state, kAnswer);
  return 1;
}

int redis_register_function(lua_State* state) {
  Interpreter::of(state).register_function(state);
  return 0;
}

void set_number(lua_State* state, const char* name, int number) {
  lua_pushinteger(state, number);
  lua_setfield(state, -2, name);
}

void open_shared_names(lua_State* state) {
  lua_pushcfunction(state, redis_log);
  wrap_in_table(state, "log");
  int level = 0;
  for (const char* name : {"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"}) {
    set_number(state, name, level++);
  }
  for (const auto& [name, text] : {std::pair{"REDIS_VERSION", kRedisVersion},
                                   {"VALKEY_VERSION", kValkeyRelease},
                                   {"SERVER_NAME", "cowbell"}}) {
    lua_pushstring(state, text);
    lua_setfield(state, -2, name);
  }
  set_number(state, "REDIS_VERSION_NUM", kRedisVersionNumber);
  set_number(state, "VALKEY_VERSION_NUM", kValkeyReleaseNumber);
}

}  // namespace

void raise(lua_State* state, std::string_view error) {
  return_error(state, error);
  lua_error(state);
  __builtin_unreachable();
}

void open_redis(lua_State* state) {
  open_shared_names(state);
  const luaL_Reg functions[] = {
      {"call", redis_call},
      {"pcall", redis_pcall},
      {"acl_check_cmd", redis_acl_check_cmd},
      {"error_reply", redis_error_reply},
      {"status_reply", redis_status_reply},
      {"sha1hex", redis_sha1hex},
      {"setresp", redis_setresp},
      {"set_repl", redis_set_repl},
      // Effects are always what is replicated.
      {"replicate_commands", answer<true>},
      // These two do nothing outside a debugging session, and there are none.
      {"breakpoint", answer<false>},
      {"debug", [](lua_State*) { return 0; }},
      {},
  };
  luaL_register(state, nullptr, functions);
  set_number(state, "REPL_NONE", 0);
  set_number(state, "REPL_AOF", kToLog);
  set_number(state, "REPL_SLAVE", kToReplicas);
  set_number(state, "REPL_REPLICA", kToReplicas);
  set_number(state, "REPL_ALL", kToLog | kToReplicas);
}

void open_redis_for_libraries(lua_State* state) {
  open_shared_names(state);
  lua_pushcfunction(state, redis_register_function);
  lua_setfield(state, -2, "register_function");
}

}  // namespace cowbell::lua
