// struct.pack, struct.unpack and struct.size, with the format strings that Redis takes.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "server/features/scripting/lua/sandbox.h"

namespace cowbell::lua {
namespace {

struct StructField {
  enum class Kind { kSigned, kUnsigned, kFloat, kPadding, kChars, kTerminated };

  Kind kind;
  size_t size;  // 0 for a string whose length the format does not give.
};

// Reads the format, which is the first argument, one field at a time.
class StructFormat {
 public:
  explicit StructFormat(lua_State* state) : state_(state), rest_(luaL_checkstring(state, 1)) {}

  std::optional<StructField> next() {
    using Kind = StructField::Kind;
    while (*rest_ != '\0') {
      const char option = *rest_++;
      const Kind integer = option >= 'a' ? Kind::kSigned : Kind::kUnsigned;
      const auto is = [option](std::string_view any) { return any.find(option) != any.npos; };
      if (is("bB")) return StructField{integer, 1};
      if (is("hH")) return StructField{integer, 2};
      if (is("lLT")) return StructField{integer, 8};
      if (is("iI")) return StructField{integer, integer_size()};
      if (is("fd")) return StructField{Kind::kFloat, option == 'f' ? 4U : 8U};
      if (is("x")) return StructField{Kind::kPadding, 1};
      if (is("c")) return StructField{Kind::kChars, number(1)};
      if (is("s")) return StructField{Kind::kTerminated, 0};
      apply(option);
    }
    return std::nullopt;
  }

  size_t padding_before(const StructField& field, size_t offset) const {
    if (field.size == 0 || field.kind == StructField::Kind::kChars) return 0;
    const size_t mask = std::min(field.size, alignment_) - 1;
    return (mask + 1 - (offset & mask)) & mask;
  }

  // How far a field's byte at `index` is from its least significant one.
  size_t significance(const StructField& field, size_t index) const {
    return big_endian_ ? field.size - 1 - index : index;
  }

 private:
  void apply(char option) {
    if (option == '>' || option == '<') {
      big_endian_ = option == '>';
    } else if (option == '!') {
      alignment_ = number(8);
      if (!std::has_single_bit(alignment_)) {
        luaL_error(state_, "alignment %d is not a power of 2", static_cast<int>(alignment_));
      }
    } else if (option != ' ') {
      luaL_argerror(state_, 1, lua_pushfstring(state_, "invalid format option '%c'", option));
    }
  }

  size_t number(size_t otherwise) {
    const char* start = rest_;
    size_t value = 0;
    for (; *rest_ >= '0' && *rest_ <= '9'; ++rest_) {
      value = value * 10 + (*rest_ - '0');
      if (value > INT32_MAX) luaL_error(state_, "integral size overflow");
    }
    return rest_ == start ? otherwise : value;
  }

  size_t integer_size() {
    const size_t size = number(4);
    if (size > 32) luaL_error(state_, "integral size %d is larger than limit of 32", int(size));
    return size;
  }

  lua_State* state_;
  const char* rest_;
  bool big_endian_ = std::endian::native == std::endian::big;
  size_t alignment_ = 1;
};

uint64_t bits_of(const StructField& field, double number) {
  if (field.kind == StructField::Kind::kFloat) {
    return field.size == 4 ? std::bit_cast<uint32_t>(static_cast<float>(number))
                           : std::bit_cast<uint64_t>(number);
  }
  return number >= 0x1p63 && number < 0x1p64 ? static_cast<uint64_t>(number) : to_integer(number);
}

double number_of(const StructField& field, uint64_t bits) {
  if (field.kind == StructField::Kind::kFloat) {
    return field.size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                           : std::bit_cast<double>(bits);
  }
  if (field.kind == StructField::Kind::kUnsigned || field.size == 0)
    return static_cast<double>(bits);
  const size_t spare = 64 - 8 * std::min<size_t>(field.size, 8);
  return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
}

int struct_pack(lua_State* state) {
  using Kind = StructField::Kind;
  StructFormat format(state);
  // Keeps a missing argument from being looked for among the buffer's pieces.
  lua_pushnil(state);
  luaL_Buffer packed;
  luaL_buffinit(state, &packed);
  size_t size = 0;
  const auto add = [&](std::string_view bytes) {
    luaL_addlstring(&packed, bytes.data(), bytes.size());
    size += bytes.size();
  };
  int argument = 1;
  while (const std::optional<StructField> field = format.next()) {
    add(std::string(format.padding_before(*field, size), '\0'));
    if (field->kind == Kind::kChars || field->kind == Kind::kTerminated) {
      const std::string_view text = check_text(state, ++argument);
      luaL_argcheck(state, text.size() >= field->size, argument + 1, "string too short");
      add(field->size == 0 ? text : text.substr(0, field->size));
    } else if (field->kind != Kind::kPadding) {
      const uint64_t bits = bits_of(*field, luaL_checknumber(state, ++argument));
      std::string bytes(field->size, '\0');
      for (size_t i = 0; i < bytes.size(); ++i) {
        const size_t place = format.significance(*field, i);
        if (place < 8) bytes[i] = static_cast<char>(bits >> (8 * place));
      }
      add(bytes);
    }
    if (field->kind == Kind::kPadding || field->kind == Kind::kTerminated) add({"\0", 1});
  }
  luaL_pushresult(&packed);
  return 1;
}

int struct_unpack(lua_State* state) {
  using Kind = StructField::Kind;
  StructFormat format(state);
  const std::string_view data = check_text(state, 2);
  const lua_Integer start = luaL_optinteger(state, 3, 1);
  luaL_argcheck(state, start > 0, 3, "offset must be 1 or greater");
  lua_settop(state, 2);
  size_t offset = start - 1;
  const auto take = [&](size_t size) {
    luaL_argcheck(state, size <= data.size() && offset <= data.size() - size, 2,
                  "data string too short");
    offset += size;
    return data.substr(offset - size, size);
  };
  while (const std::optional<StructField> field = format.next()) {
    luaL_checkstack(state, 2, "too many results");
    offset += format.padding_before(*field, offset);
    const std::string_view bytes = take(field->size);
    if (field->kind == Kind::kTerminated) {
      const size_t end = data.find('\0', offset);
      if (end == std::string_view::npos) luaL_error(state, "unfinished string in data");
      push(state, take(end - offset));
      ++offset;
    } else if (field->kind == Kind::kChars && field->size == 0) {
      // The value before it is its length.
      if (lua_gettop(state) == 2 || lua_isnumber(state, -1) == 0) {
        luaL_error(state, "format 'c0' needs a previous size");
      }
      push(state, take(to_integer(lua_tonumber(state, -1))));
      lua_replace(state, -2);
    } else if (field->kind == Kind::kChars) {
      push(state, bytes);
    } else if (field->kind != Kind::kPadding) {
      uint64_t bits = 0;
      for (size_t i = 0; i < bytes.size(); ++i) {
        const size_t place = format.significance(*field, i);
        if (place < 8) bits |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * place);
      }
      lua_pushnumber(state, number_of(*field, bits));
    }
  }
  lua_pushnumber(state, static_cast<double>(offset + 1));
  return lua_gettop(state) - 2;
}

int struct_size(lua_State* state) {
  using Kind = StructField::Kind;
  StructFormat format(state);
  size_t size = 0;
  while (const std::optional<StructField> field = format.next()) {
    luaL_argcheck(state, field->kind != Kind::kTerminated, 1, "option 's' has no fixed size");
    luaL_argcheck(state, field->kind != Kind::kChars || field->size != 0, 1,
                  "option 'c0' has no fixed size");
    size += format.padding_before(*field, size) + field->size;
  }
  lua_pushnumber(state, static_cast<double>(size));
  return 1;
}

}  // namespace

void open_struct(lua_State* state) {
  const luaL_Reg functions[] = {
      {"pack", struct_pack}, {"unpack", struct_unpack}, {"size", struct_size}, {}};
  lua_newtable(state);
  luaL_register(state, nullptr, functions);
}

}  // namespace cowbell::lua
