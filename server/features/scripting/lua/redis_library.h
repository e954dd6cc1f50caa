#pragma once

// The `redis` table.

#include "server/features/scripting/lua/lua.h"

namespace cowbell::lua {

// Each pushes the table: as a running script sees it, and as a library's body does.
void open_redis(lua_State* state);
void open_redis_for_libraries(lua_State* state);

// Raises {err = error}. The error starts with its code.
[[noreturn]] void raise(lua_State* state, std::string_view error);

}  // namespace cowbell::lua
