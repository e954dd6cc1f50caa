#pragma once

// What a script can see. Scripts of different users share one state, so nothing that they share
// may be changed. Stock Lua has no read-only tables: each shared table is hidden behind an empty
// view, and the functions that ignore metatables are replaced by ones that know of views.

#include "server/features/scripting/lua/lua.h"

namespace cowbell::lua {

void open_sandbox(lua_State* state);
void push_global(lua_State* state, const char* name);
void pop_into_global(lua_State* state, const char* name);
// Switches between the globals of a library's body and those of a running script.
void show_library_globals(lua_State* state, bool show);

// As luaL_loadbuffer, but never takes the source for bytecode.
int load_source(lua_State* state, std::string_view source, const char* chunk_name);

// Makes `check` run first whenever the function `name` of the table on top is called. An
// overdraft that it begins ends with the call.
void guard(lua_State* state, const char* name, void (*check)(lua_State*));

// Each pushes a library's table, without the ways in which Lua's own could crash or hang the
// server.
void open_base(lua_State* state);
void open_coroutine(lua_State* state);
void open_string(lua_State* state);
void open_math(lua_State* state);
void open_bit(lua_State* state);
void open_cjson(lua_State* state);
void open_cmsgpack(lua_State* state);
void open_struct(lua_State* state);

}  // namespace cowbell::lua
