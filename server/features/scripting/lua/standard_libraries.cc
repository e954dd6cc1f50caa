// Lua's own libraries, cjson and bit, as far as they are safe.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "server/features/scripting/lua/interpreter.h"
#include "server/features/scripting/lua/sandbox.h"

extern "C" {
int luaopen_bit(lua_State* state);
int luaopen_cjson(lua_State* state);
}

namespace cowbell::lua {
namespace {

void open_with(lua_State* state, lua_CFunction open) {
  lua_pushcfunction(state, open);
  lua_call(state, 0, 1);
}

int return_loaded(lua_State* state, int status) {
  if (status == 0) return 1;
  lua_pushnil(state);
  lua_insert(state, -2);
  return 2;
}

int load_string(lua_State* state) {
  const std::string_view source = check_text(state, 1);
  return return_loaded(state, load_source(state, source, luaL_optstring(state, 2, source.data())));
}

// Gathers the pieces first, so that no script runs in the middle of the parser.
int load_pieces(lua_State* state) {
  luaL_checktype(state, 1, LUA_TFUNCTION);
  const char* name = luaL_optstring(state, 2, "=(load)");
  luaL_Buffer source;
  luaL_buffinit(state, &source);
  for (;;) {
    lua_pushvalue(state, 1);
    lua_call(state, 0, 1);
    if (text_at(state, -1).empty()) break;
    luaL_addvalue(&source);
  }
  lua_pop(state, 1);
  luaL_pushresult(&source);
  return return_loaded(state, load_source(state, text_at(state, -1), name));
}

// Lua's own overflows when it counts a huge range.
void check_unpack(lua_State* state) {
  luaL_checktype(state, 1, LUA_TTABLE);
  const int64_t first = luaL_optint(state, 2, 1);
  const int64_t last = luaL_optint(state, 3, lua_objlen(state, 1));
  if (last - first >= LUAI_MAXCSTACK) luaL_error(state, "too many results to unpack");
}

// As in Redis, an error table is caught as its text.
int protected_call(lua_State* state) {
  luaL_checkany(state, 1);
  const bool succeeded = lua_pcall(state, lua_gettop(state) - 1, LUA_MULTRET, 0) == 0;
  if (!succeeded && lua_istable(state, 1)) {
    if (push_field(state, 1, "err") == LUA_TSTRING) lua_replace(state, 1);
    lua_settop(state, 1);
  }
  luaL_checkstack(state, 1, "too many results");
  lua_pushboolean(state, succeeded);
  lua_insert(state, 1);
  return lua_gettop(state);
}

// Lua's own runs the handler before unwinding. After a kill that is inside our hook, where a
// handler that loops could never be stopped.
int protected_call_with_handler(lua_State* state) {
  luaL_checkany(state, 2);
  lua_settop(state, 2);
  lua_insert(state, 1);
  const bool succeeded = lua_pcall(state, 0, LUA_MULTRET, 0) == 0;
  if (succeeded) {
    lua_remove(state, 1);
  } else {
    lua_pcall(state, 1, 1, 0);
  }
  luaL_checkstack(state, 1, "too many results");
  lua_pushboolean(state, succeeded);
  lua_insert(state, 1);
  return lua_gettop(state);
}

// The matcher recurses for each of these characters, without a limit of its own.
void check_pattern(lua_State* state) {
  constexpr int kDeepest = 5000;
  const std::string_view pattern = check_text(state, 2);
  if (pattern.size() <= kDeepest) return;
  const auto recurses = [](char item) {
    return std::string_view("?*+-()").find(item) != size_t(-1);
  };
  if (std::count_if(pattern.begin(), pattern.end(), recurses) > kDeepest) {
    luaL_error(state, "pattern too complex");
  }
}

void check_find(lua_State* state) {
  const bool plain = lua_toboolean(state, 4) != 0;
  if (!plain) check_pattern(state);
}

// The generator that Redis uses, so that a seed gives the same numbers.
int random_number(lua_State* state) {
  constexpr long kRange = INT32_MAX;
  const double fraction =
      static_cast<double>(nrand48(Interpreter::of(state).random_state().data()) % kRange) / kRange;
  const int arguments = lua_gettop(state);
  if (arguments > 2) return luaL_error(state, "wrong number of arguments");
  if (arguments == 0) {
    lua_pushnumber(state, fraction);
    return 1;
  }
  const double least = arguments == 2 ? luaL_checkint(state, 1) : 1;
  const double most = luaL_checkint(state, arguments);
  luaL_argcheck(state, least <= most, arguments, "interval is empty");
  lua_pushnumber(state, std::floor(fraction * (most - least + 1)) + least);
  return 1;
}

int seed_random(lua_State* state) {
  const auto seed = static_cast<uint32_t>(luaL_checkint(state, 1));
  Interpreter::of(state).random_state() = {0x330e, uint16_t(seed), uint16_t(seed >> 16)};
  return 0;
}

// The library negates a negative width, which overflows for the lowest one.
void clamp_hex_width(lua_State* state) {
  if (lua_isnoneornil(state, 2)) return;
  const auto width = static_cast<int32_t>(to_integer(std::nearbyint(luaL_checknumber(state, 2))));
  lua_pushinteger(state, std::clamp(width, -8, 8));
  lua_replace(state, 2);
}

constexpr int kJsonLimit = 1000;  // For nesting, and for the sparseness of an array.

// Takes about the size of the value on top, as JSON, out of `budget`. False once that is too deep
// for cjson, which will stop there too.
bool spend_on_json(lua_State* state, int depth, double& budget) {
  budget -= lua_type(state, -1) == LUA_TSTRING ? lua_objlen(state, -1) + 3 : 8;
  if (budget < 0) luaL_error(state, "Cannot serialise, the result is too large");
  if (!lua_istable(state, -1)) return true;
  if (depth > kJsonLimit) return false;
  luaL_checkstack(state, 3, "nested too deeply");
  double items = 0;
  double highest_index = 0;
  for (lua_pushnil(state); lua_next(state, -2) != 0; lua_pop(state, 1), ++items) {
    if (lua_type(state, -2) == LUA_TSTRING) budget -= lua_objlen(state, -2);
    if (lua_type(state, -2) == LUA_TNUMBER) {
      highest_index = std::max(highest_index, lua_tonumber(state, -2));
    }
    if (!spend_on_json(state, depth + 1, budget)) return false;
  }
  if (highest_index > items && highest_index <= items * kJsonLimit) budget -= 5 * highest_index;
  return true;
}

// cjson builds its text outside the interpreter's memory, and keeps the length in an int. Escapes
// can make a string six times as long.
void check_json_size(lua_State* state) {
  const int arguments = lua_gettop(state);
  Interpreter& interpreter = Interpreter::of(state);
  const double most = std::min<size_t>(interpreter.memory_limit(), INT32_MAX / 16);
  double budget = most;
  if (arguments == 1) spend_on_json(state, 0, budget);
  lua_settop(state, arguments);
  interpreter.begin_overdraft(state, static_cast<size_t>(most - budget));
}

// cjson.decode holds a buffer as large as its input, which it frees only after errors of its own.
void check_room_to_decode(lua_State* state) {
  constexpr size_t kTableBytes = 64;
  constexpr size_t kItemBytes = 16;
  const std::string_view json = lua_gettop(state) > 0 ? text_at(state, 1) : "";
  size_t bytes = json.size();
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (in_string) continue;
    if (c == '[' || c == '{') bytes += kTableBytes;
    if (c == ',' || c == ':' || c == '"') bytes += kItemBytes;
  }
  Interpreter::of(state).begin_overdraft(state, bytes);
}

void check_json_limit(lua_State* state, int argument) {
  const int limit = luaL_optint(state, argument, 1);
  luaL_argcheck(state, limit >= 1 && limit <= kJsonLimit, argument,
                "expected integer between 1 and 1000");
}

}  // namespace

void open_base(lua_State* state) {
  lua_pushcfunction(state, luaopen_base);
  lua_call(state, 0, 0);
  lua_newtable(state);
  for (const char* name : {"_VERSION", "assert", "collectgarbage", "error", "gcinfo",
                           "getmetatable", "ipairs", "next", "rawequal", "rawget", "rawset",
                           "select", "setmetatable", "tonumber", "tostring", "type", "unpack"}) {
    lua_getglobal(state, name);
    lua_setfield(state, -2, name);
  }
  const luaL_Reg replaced[] = {{"load", load_pieces},
                               {"loadstring", load_string},
                               {"pcall", protected_call},
                               {"xpcall", protected_call_with_handler},
                               {}};
  luaL_register(state, nullptr, replaced);
  guard(state, "unpack", check_unpack);
}

void open_coroutine(lua_State* state) {
  lua_getglobal(state, "coroutine");
  // Each coroutine counts its own instructions, so short ones would never check in.
  for (const char* name : {"create", "wrap"}) {
    guard(state, name, [](lua_State* caller) { Interpreter::of(caller).check_in(caller); });
  }
}

void open_string(lua_State* state) {
  open_with(state, luaopen_string);
  for (const char* name : {"match", "gmatch", "gfind", "gsub"}) guard(state, name, check_pattern);
  guard(state, "find", check_find);
}

void open_math(lua_State* state) {
  open_with(state, luaopen_math);
  const luaL_Reg replaced[] = {{"random", random_number}, {"randomseed", seed_random}, {}};
  luaL_register(state, nullptr, replaced);
}

void open_bit(lua_State* state) {
  open_with(state, luaopen_bit);
  guard(state, "tohex", clamp_hex_width);
}

void open_cjson(lua_State* state) {
  open_with(state, luaopen_cjson);
  lua_pushnil(state);
  lua_setfield(state, -2, "new");
  lua_getfield(state, -1, "encode_keep_buffer");
  lua_pushboolean(state, 0);
  lua_call(state, 1, 0);
  guard(state, "encode", check_json_size);
  guard(state, "decode", check_room_to_decode);
  for (const char* name : {"encode_max_depth", "decode_max_depth"}) {
    guard(state, name, [](lua_State* caller) { check_json_limit(caller, 1); });
  }
  guard(state, "encode_sparse_array", [](lua_State* caller) {
    check_json_limit(caller, 2);
    check_json_limit(caller, 3);
  });
}

}  // namespace cowbell::lua
