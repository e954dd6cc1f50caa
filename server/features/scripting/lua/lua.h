#pragma once

// Lua's C API. We link the build of Lua that raises errors as C++ exceptions, so destructors run.

#include <climits>
#include <lua.hpp>
#include <string_view>

namespace cowbell::lua {

inline void push(lua_State* state, std::string_view text) {
  lua_pushlstring(state, text.data(), text.size());
}

// Empty unless the value is a string or a number. A number is converted in place.
inline std::string_view text_at(lua_State* state, int index) {
  size_t size = 0;
  const char* text = lua_tolstring(state, index, &size);
  return {text, size};
}

inline std::string_view check_text(lua_State* state, int argument) {
  luaL_checkstring(state, argument);
  return text_at(state, argument);
}

// Pushes a field without running metamethods, and returns its type. `table` may be negative.
inline int push_field(lua_State* state, int table, const char* name) {
  lua_pushstring(state, name);
  lua_rawget(state, table < 0 ? table - 1 : table);
  return lua_type(state, -1);
}

// Replaces the top value with a table that holds it under `name`.
inline void wrap_in_table(lua_State* state, const char* name) {
  lua_createtable(state, 0, 1);
  lua_insert(state, -2);
  lua_setfield(state, -2, name);
}

// Toward zero. What does not fit becomes the lowest value, as it does in Redis on x86-64.
inline long long to_integer(double number) {
  return number >= -0x1p63 && number < 0x1p63 ? static_cast<long long>(number) : LLONG_MIN;
}

}  // namespace cowbell::lua
