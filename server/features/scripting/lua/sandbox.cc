#include "server/features/scripting/lua/sandbox.h"

#include <ctime>
#include <memory>
#include <utility>

#include "server/features/scripting/lua/interpreter.h"
#include "server/features/scripting/lua/redis_library.h"

namespace cowbell::lua {
namespace {

// Keys in the registry.
constexpr const char* kViews = "views";  // From each view to the table behind it.
constexpr const char* kScriptGlobals = "script globals";
constexpr const char* kLibraryGlobals = "library globals";

constexpr const char* kReadOnlyError = "Attempt to modify a readonly table";

int refuse_change(lua_State* state) { return luaL_error(state, kReadOnlyError); }

int refuse_unknown_global(lua_State* state) {
  return luaL_error(state, "Script attempted to access nonexistent global variable '%s'",
                    luaL_checkstring(state, 2));
}

// Points the view at `view` to the table on top, which it pops.
void point_view(lua_State* state, int view) {
  lua_getmetatable(state, view);
  lua_pushvalue(state, -2);
  lua_setfield(state, -2, "__index");
  lua_getfield(state, LUA_REGISTRYINDEX, kViews);
  lua_pushvalue(state, view);
  lua_pushvalue(state, -4);
  lua_rawset(state, -3);
  lua_pop(state, 3);
}

// Replaces the table on top with a view of it.
void hide_behind_view(lua_State* state) {
  lua_newtable(state);
  lua_createtable(state, 0, 3);
  lua_pushcfunction(state, refuse_change);
  lua_setfield(state, -2, "__newindex");
  lua_pushboolean(state, 0);
  lua_setfield(state, -2, "__metatable");
  lua_setmetatable(state, -2);
  lua_insert(state, -2);
  point_view(state, lua_gettop(state) - 1);
}

// If the first argument is a view, replaces it with the table behind it.
bool see_through_view(lua_State* state) {
  if (lua_gettop(state) == 0 || lua_getmetatable(state, 1) == 0) return false;
  lua_getfield(state, LUA_REGISTRYINDEX, kViews);
  lua_pushvalue(state, 1);
  lua_rawget(state, -2);
  const bool is_view = lua_istable(state, -1);
  if (is_view) lua_replace(state, 1);
  lua_pop(state, is_view ? 2 : 3);
  return is_view;
}

void allow_reading_view(lua_State* state) { see_through_view(state); }

void refuse_view(lua_State* state) {
  if (!see_through_view(state)) return;
  lua_pushstring(state, kReadOnlyError);
  lua_error(state);
}

// Lua's own `pairs` would hand out a `next` that does not know of views.
int pairs_with_views(lua_State* state) {
  luaL_checktype(state, 1, LUA_TTABLE);
  lua_pushvalue(state, lua_upvalueindex(1));
  lua_pushvalue(state, 1);
  lua_pushnil(state);
  return 3;
}

void protect_views_from_base(lua_State* state) {
  guard(state, "next", allow_reading_view);
  guard(state, "rawget", allow_reading_view);
  guard(state, "rawset", refuse_view);
  guard(state, "setmetatable", refuse_view);
  lua_getfield(state, -1, "next");
  lua_pushcclosure(state, pairs_with_views, 1);
  lua_setfield(state, -2, "pairs");
}

void open_table(lua_State* state) {
  lua_pushcfunction(state, luaopen_table);
  lua_call(state, 0, 1);
  for (const char* name : {"insert", "remove", "sort", "setn"}) guard(state, name, refuse_view);
}

void open_os(lua_State* state) {
  lua_pushcfunction(state, [](lua_State* caller) {
    lua_pushnumber(caller, double(std::clock()) / CLOCKS_PER_SEC);
    return 1;
  });
  wrap_in_table(state, "clock");
}

// Valkey's name for `redis`, in the table on top.
void alias_as_server(lua_State* state) {
  lua_getfield(state, -1, "redis");
  lua_setfield(state, -2, "server");
}

// For the table on top.
void refuse_unknown_names(lua_State* state) {
  lua_pushcfunction(state, refuse_unknown_global);
  wrap_in_table(state, "__index");
  lua_setmetatable(state, -2);
}

// Pops a table of globals into the registry.
void keep_globals(lua_State* state, const char* key) {
  refuse_unknown_names(state);
  lua_setfield(state, LUA_REGISTRYINDEX, key);
}

// getmetatable("") would otherwise lead to the real string library.
void protect_string_metatable(lua_State* state) {
  lua_pushliteral(state, "");
  lua_getmetatable(state, -1);
  push_global(state, "string");
  wrap_in_table(state, "__index");
  hide_behind_view(state);
  lua_setfield(state, -2, "__metatable");
  lua_pop(state, 2);
}

// The guarded function runs in this frame, so its errors name the script's line and the function
// as the script called it. It finds its own upvalues first in this closure, and ours come last.
template <int kOwnUpvalues>
int call_guarded(lua_State* state) {
  const std::unique_ptr<Interpreter, void (*)(Interpreter*)> on_leaving(
      &Interpreter::of(state), [](Interpreter* interpreter) { interpreter->end_overdraft(); });
  void* check = lua_touserdata(state, lua_upvalueindex(kOwnUpvalues + 2));
  reinterpret_cast<void (*)(lua_State*)>(check)(state);
  return lua_tocfunction(state, lua_upvalueindex(kOwnUpvalues + 1))(state);
}

}  // namespace

void guard(lua_State* state, const char* name, void (*check)(lua_State*)) {
  lua_getfield(state, -1, name);
  // No function of these libraries has more than one upvalue.
  const bool has_upvalue = lua_getupvalue(state, -1, 1) != nullptr;
  if (has_upvalue) lua_insert(state, -2);
  lua_pushlightuserdata(state, reinterpret_cast<void*>(check));
  lua_pushcclosure(state, has_upvalue ? call_guarded<1> : call_guarded<0>, has_upvalue ? 3 : 2);
  lua_setfield(state, -2, name);
}

void open_sandbox(lua_State* state) {
  lua_newtable(state);
  lua_setfield(state, LUA_REGISTRYINDEX, kViews);

  open_base(state);
  protect_views_from_base(state);
  const std::pair<const char*, void (*)(lua_State*)> libraries[] = {
      {"coroutine", open_coroutine},
      {"string", open_string},
      {"table", open_table},
      {"math", open_math},
      {"bit", open_bit},
      {"cjson", open_cjson},
      {"cmsgpack", open_cmsgpack},
      {"struct", open_struct},
      {"redis", open_redis},
      {"os", open_os},
  };
  for (const auto& [name, open] : libraries) {
    open(state);
    hide_behind_view(state);
    lua_setfield(state, -2, name);
  }
  alias_as_server(state);
  lua_pushvalue(state, -1);
  keep_globals(state, kScriptGlobals);
  hide_behind_view(state);
  lua_pushvalue(state, -1);
  pop_into_global(state, "_G");
  lua_replace(state, LUA_GLOBALSINDEX);
  protect_string_metatable(state);

  open_redis_for_libraries(state);
  refuse_unknown_names(state);
  hide_behind_view(state);
  wrap_in_table(state, "redis");
  alias_as_server(state);
  keep_globals(state, kLibraryGlobals);
}

void push_global(lua_State* state, const char* name) {
  lua_getfield(state, LUA_REGISTRYINDEX, kScriptGlobals);
  push_field(state, -1, name);
  lua_remove(state, -2);
}

void pop_into_global(lua_State* state, const char* name) {
  lua_getfield(state, LUA_REGISTRYINDEX, kScriptGlobals);
  lua_insert(state, -2);
  lua_setfield(state, -2, name);
  lua_pop(state, 1);
}

void show_library_globals(lua_State* state, bool show) {
  lua_getfield(state, LUA_REGISTRYINDEX, show ? kLibraryGlobals : kScriptGlobals);
  point_view(state, LUA_GLOBALSINDEX);
}

int load_source(lua_State* state, std::string_view source, const char* chunk_name) {
  // The lexer counts the length of a token in an int.
  constexpr size_t kLongestSource = size_t{256} << 20;
  if (source.size() > kLongestSource || source.starts_with(LUA_SIGNATURE[0])) {
    lua_pushstring(state, source.size() > kLongestSource ? "the source is too long"
                                                         : "bytecode cannot be loaded");
    return LUA_ERRSYNTAX;
  }
  // The parser does not keep the name from being collected, so the registry has to.
  const auto keep_name = [](lua_State* inner) {
    lua_pushstring(inner, static_cast<const char*>(lua_touserdata(inner, 1)));
    lua_setfield(inner, LUA_REGISTRYINDEX, "chunk name");
    return 0;
  };
  if (const int status = lua_cpcall(state, keep_name, const_cast<char*>(chunk_name))) return status;
  return luaL_loadbuffer(state, source.data(), source.size(), chunk_name);
}

}  // namespace cowbell::lua
