#pragma once

// Between RESP and Lua values, by Redis's rules.

#include "server/features/scripting/lua/lua.h"
#include "server/formats/resp/reply.h"

namespace cowbell::lua {

// Marks an error table that holds a command's reply. Scripts know it by this name in Redis.
inline constexpr const char* kFromCommand = "ignore_error_stats_update";

// Pushes the first reply in `resp`, which this server wrote, and drops it from there.
void push_reply(lua_State* state, std::string_view& resp);

// Writes the value on top, and runs no script code. `resp3` is the script's own choice of protocol,
// which decides what booleans mean. False if it gave up at `most_bytes`.
bool write_reply(lua_State* state, Reply& reply, bool resp3, size_t most_bytes);

}  // namespace cowbell::lua
