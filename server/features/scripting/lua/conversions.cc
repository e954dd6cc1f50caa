#include "server/features/scripting/lua/conversions.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "common/numbers.h"

namespace cowbell::lua {
namespace {

std::string_view take(std::string_view& resp, size_t size) {
  const std::string_view taken = resp.substr(0, size);
  resp.remove_prefix(size + 2);
  return taken;
}

void push_aggregate(lua_State* state, char kind, int length, std::string_view& resp) {
  const bool keyed = kind == '%' || kind == '~';
  // A keyed table is left to grow, so that `pairs` walks it in the order that it does in Redis.
  lua_createtable(state, keyed ? 0 : length, 0);
  for (int i = 1; i <= length; ++i) {
    push_reply(state, resp);
    if (kind == '%') push_reply(state, resp);
    if (kind == '~') lua_pushboolean(state, 1);
    keyed ? lua_rawset(state, -3) : lua_rawseti(state, -2, i);
  }
  if (keyed) wrap_in_table(state, kind == '%' ? "map" : "set");
}

class ReplyWriter {
 public:
  ReplyWriter(lua_State* state, Reply& reply, bool resp3, size_t most_bytes)
      : state_(state), reply_(reply), resp3_(resp3), end_(reply.buffer().size() + most_bytes) {}

  // A table that holds another many times over is far larger as a reply than it is in Lua.
  bool gave_up() const { return reply_.buffer().size() > end_ || reply_.overflowed(); }

  // Pops the value.
  void write(int depth) {
    const int value = lua_gettop(state_);
    switch (gave_up() ? LUA_TNIL : lua_type(state_, value)) {
      case LUA_TSTRING: reply_.bulk(text_at(state_, value)); break;
      case LUA_TNUMBER: reply_.integer(to_integer(lua_tonumber(state_, value))); break;
      case LUA_TBOOLEAN: write_boolean(lua_toboolean(state_, value) != 0); break;
      case LUA_TTABLE: write_table(value, depth); break;
      default: reply_.null();
    }
    lua_settop(state_, value - 1);
  }

 private:
  void write_boolean(bool value) {
    if (resp3_) return reply_.boolean(value);
    value ? reply_.integer(1) : reply_.null();
  }

  void write_table(int table, int depth) {
    constexpr int kDeepest = 1000;
    if (depth >= kDeepest || lua_checkstack(state_, 8) == 0) {
      return reply_.error("ERR reached lua stack limit");
    }
    const auto has = [&](const char* field, int type) {
      lua_settop(state_, table);
      return push_field(state_, table, field) == type;
    };
    if (has("err", LUA_TSTRING)) {
      const std::string_view error = lua_tostring(state_, -1);
      return reply_.error(error.substr(0, error.find_last_not_of("\r\n") + 1));
    }
    if (has("ok", LUA_TSTRING)) return reply_.status(lua_tostring(state_, -1));
    if (has("double", LUA_TNUMBER)) return reply_.number(lua_tonumber(state_, -1));
    if (has("big_number", LUA_TSTRING)) return write_big_number(std::string(text_at(state_, -1)));
    if (has("verbatim_string", LUA_TTABLE) && push_field(state_, -1, "format") == LUA_TSTRING &&
        push_field(state_, -2, "string") == LUA_TSTRING) {
      std::string format = lua_tostring(state_, -2);
      format.resize(3, ' ');
      return reply_.verbatim(text_at(state_, -1), format);
    }
    if (has("map", LUA_TTABLE)) return write_keyed(Reply::Aggregate::kMap, depth);
    if (has("set", LUA_TTABLE)) return write_keyed(Reply::Aggregate::kSet, depth);
    write_array(table, depth);
  }

  void write_big_number(std::string digits) {
    std::replace_if(
        digits.begin(), digits.end(), [](char digit) { return digit == '\r' || digit == '\n'; },
        ' ');
    reply_.resp3() ? reply_.raw("(" + digits + "\r\n") : reply_.bulk(digits);
  }

  void write_keyed(Reply::Aggregate kind, int depth) {
    size_t length = 0;
    for (lua_pushnil(state_); lua_next(state_, -2) != 0; lua_pop(state_, 1)) ++length;
    reply_.aggregate(kind, length);
    for (lua_pushnil(state_); !gave_up() && lua_next(state_, -2) != 0;) {
      lua_pushvalue(state_, -2);
      write(depth + 1);
      kind == Reply::Aggregate::kMap ? write(depth + 1) : lua_pop(state_, 1);
    }
  }

  // Up to the first nil.
  void write_array(int table, int depth) {
    const auto push_element = [&](int index) {
      lua_settop(state_, table);
      lua_rawgeti(state_, table, index);
      return !lua_isnil(state_, -1);
    };
    int length = 0;
    while (push_element(length + 1)) ++length;
    reply_.array(length);
    for (int i = 1; !gave_up() && push_element(i); ++i) write(depth + 1);
  }

  lua_State* state_;
  Reply& reply_;
  bool resp3_;
  size_t end_;
};

}  // namespace

void push_reply(lua_State* state, std::string_view& resp) {
  luaL_checkstack(state, 4, "the reply is nested too deeply");
  const char kind = resp.front();
  const std::string_view line = take(resp, resp.find('\r')).substr(1);
  const int64_t number = parse_int64(line).value_or(0);
  switch (kind) {
    case ':': return lua_pushnumber(state, static_cast<double>(number));
    case '$': return number < 0 ? lua_pushboolean(state, 0) : push(state, take(resp, number));
    case '#': return lua_pushboolean(state, line == "t");
    case '_': return lua_pushnil(state);
    case ',':
      lua_pushnumber(state, parse_double(line).value_or(NAN));
      return wrap_in_table(state, "double");
    case '+':
    case '(': push(state, line); return wrap_in_table(state, kind == '+' ? "ok" : "big_number");
    case '-':
      push(state, line);
      wrap_in_table(state, "err");
      lua_pushboolean(state, 1);
      return lua_setfield(state, -2, kFromCommand);
    case '=': {
      const std::string_view text = take(resp, number);
      push(state, text.substr(4));
      wrap_in_table(state, "string");
      push(state, text.substr(0, 3));
      lua_setfield(state, -2, "format");
      return wrap_in_table(state, "verbatim_string");
    }
    default:
      if (number < 0) return lua_pushboolean(state, 0);
      push_aggregate(state, kind, static_cast<int>(number), resp);
  }
}

bool write_reply(lua_State* state, Reply& reply, bool resp3, size_t most_bytes) {
  ReplyWriter writer(state, reply, resp3, most_bytes);
  writer.write(0);
  return !writer.gave_up();
}

}  // namespace cowbell::lua
