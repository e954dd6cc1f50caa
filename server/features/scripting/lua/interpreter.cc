#include "server/features/scripting/lua/interpreter.h"

#include <fmt/core.h>

#include <cstdlib>

#include "server/features/scripting/lua/conversions.h"
#include "server/features/scripting/lua/lua.h"
#include "server/features/scripting/lua/redis_library.h"
#include "server/features/scripting/lua/sandbox.h"

namespace cowbell {
namespace {

constexpr int kInstructionsPerCheck = 20'000;

void on_instruction_count(lua_State* state, lua_Debug*) { Interpreter::of(state).check_in(state); }

// Makes any error a table, and notes where it was raised while the stack still shows that.
int locate_error(lua_State* state) {
  if (!lua_istable(state, 1)) {
    lua_pushliteral(state, "ERR ");
    lua::push_global(state, "tostring");
    lua_pushvalue(state, 1);
    lua_call(state, 1, 1);
    lua_concat(state, 2);
    lua::wrap_in_table(state, "err");
    lua_replace(state, 1);
  }
  lua_createtable(state, 0, 4);
  for (const char* field : {"err", lua::kFromCommand}) {
    lua::push_field(state, 1, field);
    lua_setfield(state, -2, field);
  }
  lua_Debug frame;
  for (int level = 1; lua_getstack(state, level, &frame) != 0; ++level) {
    lua_getinfo(state, "Sl", &frame);
    if (frame.currentline < 0) continue;
    lua_pushfstring(state, "%s:%d", frame.source, frame.currentline);
    lua_setfield(state, -2, "place");
    break;
  }
  return 1;
}

void push_words(lua_State* state, Arguments words) {
  lua_createtable(state, static_cast<int>(words.size()), 0);
  int index = 0;
  for (const std::string_view word : words) {
    lua::push(state, word);
    lua_rawseti(state, -2, ++index);
  }
}

}  // namespace

LuaValue::LuaValue(lua_State* from)
    : state_(Interpreter::of(from).state()), reference_(luaL_ref(from, LUA_REGISTRYINDEX)) {}

LuaValue::~LuaValue() {
  if (state_ != nullptr) luaL_unref(state_, LUA_REGISTRYINDEX, reference_);
}

void LuaValue::push(lua_State* onto) const { lua_rawgeti(onto, LUA_REGISTRYINDEX, reference_); }

Interpreter::Interpreter(Dialect dialect, const int64_t& memory_limit)
    : dialect_(dialect), memory_limit_(memory_limit), state_(lua_newstate(allocate, this)) {
  lua::open_sandbox(state_);
  // The first release of a reference allocates, which a destructor must not do under the cap.
  lua_pushboolean(state_, 1);
  luaL_unref(state_, LUA_REGISTRYINDEX, luaL_ref(state_, LUA_REGISTRYINDEX));
}

Interpreter::~Interpreter() { lua_close(state_); }

Interpreter& Interpreter::of(lua_State* state) {
  void* self = nullptr;
  lua_getallocf(state, &self);
  return *static_cast<Interpreter*>(self);
}

void* Interpreter::allocate(void* self, void* block, size_t old_size, size_t size) {
  auto& interpreter = *static_cast<Interpreter*>(self);
  const size_t total = interpreter.memory_ - old_size + size;
  const size_t most = interpreter.memory_limit() + interpreter.overdraft_;
  if (size > old_size && interpreter.capped_ && total > most) return nullptr;
  void* resized = nullptr;
  if (size == 0) {
    std::free(block);
  } else if (resized = std::realloc(block, size); resized == nullptr) {
    return nullptr;
  }
  interpreter.memory_ = total;
  return resized;
}

void Interpreter::begin_overdraft(lua_State* state, size_t bytes) {
  end_overdraft();
  if (memory_ + bytes > memory_limit()) {
    lua_newuserdata(state, bytes);  // The one way to raise Lua's own error.
    lua_pop(state, 1);
  }
  // Lua's table of strings may double, and JSON's escapes make a string up to six times as long.
  overdraft_ = memory_ + 6 * bytes;
}

void Interpreter::collect_garbage() {
  const bool was_capped = std::exchange(capped_, false);
  lua_gc(state_, LUA_GCCOLLECT, 0);
  capped_ = was_capped;
  memory_after_collection_ = memory_;
}

Result<LuaValue> Interpreter::compile(std::string_view source, const char* chunk_name) {
  capped_ = true;
  const int status = lua::load_source(state_, source, chunk_name);
  capped_ = false;
  if (status == 0) return LuaValue(state_);
  std::string message(lua::text_at(state_, -1));
  lua_pop(state_, 1);
  if (status == LUA_ERRMEM) collect_garbage();
  return fail(std::move(message));
}

int Interpreter::call(int arguments, int handler, FunctionRef<std::string_view()> check_in) {
  lua_sethook(state_, on_instruction_count, LUA_MASKCOUNT, kInstructionsPerCheck);
  check_in_ = &check_in;
  capped_ = true;
  const int status = lua_pcall(state_, arguments, 1, handler);
  capped_ = false;
  check_in_ = nullptr;
  return status;
}

void Interpreter::check_in(lua_State* state) {
  const std::string_view error = (*check_in_)();
  if (!error.empty()) {
    // Raising it again at every instruction gets it past any pcall.
    lua_sethook(state, on_instruction_count, LUA_MASKCOUNT, 1);
    lua_sethook(state_, on_instruction_count, LUA_MASKCOUNT, 1);
    lua::raise(state, error);
  }
  // Lua 5.1 does not collect when an allocation fails, so garbage must not get near the cap.
  const size_t limit = memory_limit();
  if (memory_ > limit / 2 && memory_ > memory_after_collection_ + limit / 8) collect_garbage();
}

ScriptFailure Interpreter::pop_failure(int status, std::string_view script_name) {
  ScriptFailure failure{"ERR unknown error"};
  const int top = lua_gettop(state_);
  if (status == LUA_ERRMEM) {
    failure.error = "ERR Script used more memory than 'script-max-memory' allows";
  } else if (lua_istable(state_, top)) {
    lua::push_field(state_, top, "err");
    if (lua_isstring(state_, -1) != 0) failure.error = lua_tostring(state_, -1);
    failure.from_command = lua::push_field(state_, top, lua::kFromCommand) != LUA_TNIL;
    if (!script_name.empty() && lua::push_field(state_, top, "place") == LUA_TSTRING) {
      failure.error += fmt::format(" script: {}, on {}.", script_name, lua::text_at(state_, -1));
    }
  }
  lua_settop(state_, top - 1);
  return failure;
}

ScriptFailure Interpreter::run(const Invocation& invocation, ScriptHost& host, Reply& reply) {
  const bool by_globals = dialect_ == Dialect::kEval;
  lua_pushcfunction(state_, locate_error);
  invocation.function.push(state_);
  push_words(state_, invocation.keys);
  push_words(state_, invocation.arguments);
  if (by_globals) {
    lua::pop_into_global(state_, "ARGV");
    lua::pop_into_global(state_, "KEYS");
  }
  host_ = &host;
  const int status = call(by_globals ? 0 : 2, 1, [&host] { return host.check_in(); });
  host_ = nullptr;

  ScriptFailure failure;
  if (status != 0) {
    failure = pop_failure(status, invocation.name);
  } else if (!lua::write_reply(state_, reply, host.resp3(), memory_limit())) {
    failure.error = "ERR Script's reply is larger than 'script-max-memory' allows";
  }
  lua_settop(state_, 0);
  if (by_globals) {
    for (const char* name : {"KEYS", "ARGV"}) {
      lua_pushnil(state_);
      lua::pop_into_global(state_, name);
    }
  }
  // A script may have stopped or slowed the collector, and must not do that to the next one.
  lua_gc(state_, LUA_GCSETPAUSE, LUAI_GCPAUSE);
  lua_gc(state_, LUA_GCSETSTEPMUL, LUAI_GCMUL);
  if (status == LUA_ERRMEM || memory_ > 2 * memory_after_collection_ + memory_limit() / 16) {
    collect_garbage();
  }
  return failure;
}

Status Interpreter::run_library(const LuaValue& body,
                                FunctionRef<void(lua_State*)> register_function,
                                FunctionRef<std::string_view()> check_in) {
  lua_pushcfunction(state_, locate_error);
  body.push(state_);
  lua::show_library_globals(state_, true);
  register_function_ = &register_function;
  const int status = call(0, 1, check_in);
  register_function_ = nullptr;
  lua::show_library_globals(state_, false);
  const std::string error = status != 0 ? pop_failure(status, "").error : "";
  lua_settop(state_, 0);
  if (status == 0) return {};
  collect_garbage();
  return fail(error);
}

ScriptHost& Interpreter::host(lua_State* state) const {
  if (host_ == nullptr) lua::raise(state, "ERR This can only be called inside a script invocation");
  return *host_;
}

void Interpreter::register_function(lua_State* state) const {
  if (register_function_ == nullptr) {
    lua::raise(state, "ERR redis.register_function can only be called on FUNCTION LOAD command");
  }
  (*register_function_)(state);
}

}  // namespace cowbell
