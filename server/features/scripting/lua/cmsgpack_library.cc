// MessagePack, with the interface and the choices of encoding that Redis's cmsgpack has.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "server/features/scripting/lua/interpreter.h"
#include "server/features/scripting/lua/sandbox.h"

namespace cowbell::lua {
namespace {

enum Marker : uint8_t {
  kFixedMap = 0x80,
  kFixedArray = 0x90,
  kFixedString = 0xa0,
  kNil = 0xc0,
  kFalse = 0xc2,
  kTrue = 0xc3,
  kFloat32 = 0xca,
  kFloat64 = 0xcb,
  kUnsigned8 = 0xcc,  // Each wider form follows the narrower one, here and below.
  kSigned8 = 0xd0,
  kString8 = 0xd9,
  kArray16 = 0xdc,
  kMap16 = 0xde,
  kFixedNegative = 0xe0,
};

class MessagePacker {
 public:
  explicit MessagePacker(lua_State* state)
      : state_(state), most_bytes_(Interpreter::of(state).memory_limit()) {}

  std::string_view bytes() const { return bytes_; }

  // Pops the value. Deeper tables become nil, which is also what ends a cycle.
  void pack(int depth) {
    constexpr int kDeepest = 16;
    if (bytes_.size() > most_bytes_) luaL_error(state_, "The packed data is too large.");
    const int type = lua_type(state_, -1);
    if (type == LUA_TSTRING) {
      pack_string(text_at(state_, -1));
    } else if (type == LUA_TNUMBER) {
      pack_number(lua_tonumber(state_, -1));
    } else if (type == LUA_TBOOLEAN) {
      put(lua_toboolean(state_, -1) != 0 ? kTrue : kFalse);
    } else if (type == LUA_TTABLE && depth < kDeepest) {
      pack_table(depth);
    } else {
      put(kNil);
    }
    lua_pop(state_, 1);
  }

 private:
  void put(unsigned marker, uint64_t value = 0, int size = 0) {
    bytes_ += static_cast<char>(marker);
    while (size-- > 0) bytes_ += static_cast<char>(value >> (8 * size));
  }

  // In the narrowest of 1, 2, 4 and 8 bytes that holds `bits`.
  void put_narrowest(Marker narrowest, uint64_t value, unsigned bits) {
    const int step = std::countr_zero(std::bit_ceil((bits + 7) / 8));
    put(narrowest + step, value, 1 << step);
  }

  void pack_string(std::string_view text) {
    text.size() < 32 ? put(kFixedString | text.size())
                     : put_narrowest(kString8, text.size(), std::bit_width(text.size()));
    bytes_ += text;
  }

  void pack_number(double number) {
    const int64_t whole = to_integer(number);
    const auto bits = static_cast<uint64_t>(whole);
    if (static_cast<double>(whole) != number) {
      const bool fits = std::isinf(number) || std::abs(number) <= std::numeric_limits<float>::max();
      const float narrow = fits ? static_cast<float>(number) : 0;
      narrow == number ? put(kFloat32, std::bit_cast<uint32_t>(narrow), 4)
                       : put(kFloat64, std::bit_cast<uint64_t>(number), 8);
    } else if (whole >= -32 && whole < 128) {
      put(bits & 0xff);
    } else if (whole > 0) {
      put_narrowest(kUnsigned8, bits, std::bit_width(bits));
    } else {
      put_narrowest(kSigned8, bits, std::bit_width(~bits) + 1);
    }
  }

  void pack_table(int depth) {
    luaL_checkstack(state_, 4, "nested too deeply");
    unsigned count = 0;
    double highest = 0;
    for (lua_pushnil(state_); lua_next(state_, -2) != 0; lua_pop(state_, 1), ++count) {
      const double key = lua_type(state_, -2) == LUA_TNUMBER ? lua_tonumber(state_, -2) : 0;
      highest = key >= 1 && key == std::floor(key) ? std::max(highest, key) : INFINITY;
    }
    const bool is_array = highest == count;
    if (count < 16) {
      put((is_array ? kFixedArray : kFixedMap) | count);
    } else {
      const bool wide = count > UINT16_MAX;
      put((is_array ? kArray16 : kMap16) + (wide ? 1 : 0), count, wide ? 4 : 2);
    }
    if (is_array) {
      for (unsigned i = 1; i <= count; ++i) {
        lua_rawgeti(state_, -1, static_cast<int>(i));
        pack(depth + 1);
      }
      return;
    }
    for (lua_pushnil(state_); lua_next(state_, -2) != 0;) {
      lua_pushvalue(state_, -2);
      pack(depth + 1);
      pack(depth + 1);
    }
  }

  lua_State* state_;
  size_t most_bytes_;
  std::string bytes_;
};

class MessageUnpacker {
 public:
  MessageUnpacker(lua_State* state, std::string_view bytes) : state_(state), rest_(bytes) {}

  size_t left() const { return rest_.size(); }

  void unpack(int depth) {
    constexpr int kDeepest = 1000;
    if (depth > kDeepest) luaL_error(state_, "The input is nested too deeply.");
    luaL_checkstack(state_, 3, "too many return values at once; use unpack_one or unpack_limit");
    const auto marker = static_cast<unsigned>(read(1));
    const auto is_one_of = [marker](Marker first, unsigned count) {
      return marker - first < count;
    };
    if (marker < kFixedMap || marker >= kFixedNegative) {
      lua_pushnumber(state_, static_cast<int8_t>(marker));
    } else if (marker < kFixedString) {
      unpack_table(marker < kFixedArray, marker & 15, depth);
    } else if (marker < kNil) {
      push(state_, take(marker & 31));
    } else if (marker == kNil) {
      lua_pushnil(state_);
    } else if (is_one_of(kFalse, 2)) {
      lua_pushboolean(state_, marker == kTrue);
    } else if (marker == kFloat32) {
      lua_pushnumber(state_, std::bit_cast<float>(static_cast<uint32_t>(read(4))));
    } else if (marker == kFloat64) {
      lua_pushnumber(state_, std::bit_cast<double>(read(8)));
    } else if (is_one_of(kUnsigned8, 4)) {
      lua_pushnumber(state_, static_cast<double>(read(1 << (marker - kUnsigned8))));
    } else if (is_one_of(kSigned8, 4)) {
      const int size = 1 << (marker - kSigned8);
      const int spare = 64 - 8 * size;
      lua_pushnumber(state_,
                     static_cast<double>(static_cast<int64_t>(read(size) << spare) >> spare));
    } else if (is_one_of(kString8, 3)) {
      push(state_, take(read(1 << (marker - kString8))));
    } else if (is_one_of(kArray16, 4)) {
      unpack_table(marker >= kMap16, read(2 << (marker & 1)), depth);
    } else {
      luaL_error(state_, "Bad data format in input.");
    }
  }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) luaL_error(state_, "Missing bytes in input.");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t read(size_t size) {
    uint64_t value = 0;
    for (const unsigned char byte : take(size)) value = value << 8 | byte;
    return value;
  }

  void unpack_table(bool is_map, uint64_t count, int depth) {
    lua_newtable(state_);
    for (uint64_t i = 1; i <= count; ++i) {
      is_map ? unpack(depth + 1) : lua_pushnumber(state_, static_cast<double>(i));
      unpack(depth + 1);
      lua_rawset(state_, -3);
    }
  }

  lua_State* state_;
  std::string_view rest_;
};

int message_pack(lua_State* state) {
  const int count = lua_gettop(state);
  luaL_argcheck(state, count > 0, 0, "MessagePack pack needs input.");
  luaL_checkstack(state, 2, "too many arguments");
  MessagePacker packer(state);
  for (int i = 1; i <= count; ++i) {
    lua_pushvalue(state, i);
    packer.pack(0);
  }
  push(state, packer.bytes());
  return 1;
}

// With a limit or an offset, the values are preceded by the next offset, or -1 at the end.
int unpack_messages(lua_State* state, int limit, int offset) {
  const std::string_view bytes = check_text(state, 1);
  const auto size = static_cast<int>(bytes.size());
  if (offset < 0 || limit < 0) {
    luaL_error(state, "Invalid request to unpack with offset of %d and limit of %d.", offset, size);
  }
  if (offset > size)
    luaL_error(state, "Start offset %d greater than input length %d.", offset, size);
  const bool whole = limit == 0 && offset == 0;
  lua_settop(state, 1);
  MessageUnpacker unpacker(state, bytes.substr(offset));
  int count = 0;
  for (; unpacker.left() > 0 && (whole || count < limit); ++count) unpacker.unpack(0);
  if (whole) return count;
  lua_pushinteger(state, unpacker.left() == 0 ? -1 : size - static_cast<int>(unpacker.left()));
  lua_insert(state, 2);
  return count + 1;
}

int message_unpack(lua_State* state) { return unpack_messages(state, 0, 0); }

int message_unpack_one(lua_State* state) {
  return unpack_messages(state, 1, luaL_optint(state, 2, 0));
}

int message_unpack_limit(lua_State* state) {
  const int limit = luaL_checkint(state, 2);
  return unpack_messages(state, limit, luaL_optint(state, 3, 0));
}

}  // namespace

void open_cmsgpack(lua_State* state) {
  const luaL_Reg functions[] = {{"pack", message_pack},
                                {"unpack", message_unpack},
                                {"unpack_one", message_unpack_one},
                                {"unpack_limit", message_unpack_limit},
                                {}};
  lua_newtable(state);
  luaL_register(state, nullptr, functions);
}

}  // namespace cowbell::lua
