#include <algorithm>
#include <functional>
#include <vector>

#include "common/numbers.h"
#include "server/core/call.h"
#include "server/core/command.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/bits.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

std::string_view read_bitmap(const Call& call, std::string_view key) {
  return string_of(call.read(key, Type::kString).value_or(Value{}));
}

// With a field's width, "#N" stands for the Nth field of that width.
uint64_t to_bit_offset(const Call& call, std::string_view word, int field_width = 0) {
  const bool counts_fields = field_width != 0 && word.starts_with('#');
  int64_t offset = parse_int64(word.substr(counts_fields ? 1 : 0)).value_or(-1);
  if (__builtin_mul_overflow(offset, counts_fields ? field_width : 1, &offset) || offset < 0 ||
      static_cast<uint64_t>(offset) / 8 >= call.max_string_size()) {
    refuse("bit offset is not an integer or out of range");
  }
  return offset;
}

void bitmap_get(Call& call) {
  const uint64_t offset = to_bit_offset(call, call[2]);
  call.reply().integer(int64_t(read_bits(read_bitmap(call, call[1]), offset, 1)));
}

void bitmap_set(Call& call) {
  const uint64_t offset = to_bit_offset(call, call[2]);
  const uint64_t bit = to_integer_in(call[3], 0, 1, "bit is not an integer or out of range");
  KeyCell cell = call.open(call[1], Type::kString);
  const bool grows = offset / 8 >= string_of(cell.value()).size();
  const uint64_t old = read_bits(string_of(cell.value()), offset, 1);
  write_bits(edit_string(cell, offset / 8 + 1), offset, 1, bit);
  if (grows || old != bit) call.changed(call[1], KeyEvent::kString, "setbit");
  call.reply().integer(int64_t(old));
}

// How many bits an index counts, by the word at `index` if there is one.
int64_t bits_per_index(const Call& call, size_t index) {
  if (index >= call.size() || call.is(index, "byte")) return 8;
  if (!call.is(index, "bit")) refuse_syntax();
  return 1;
}

// Both ends are included, and negative ones count from the back.
BitRange to_bit_range(std::string_view bytes, int64_t first, int64_t last, int64_t unit) {
  const int64_t size = static_cast<int64_t>(bytes.size()) * 8 / unit;
  if (first < 0) first = std::max<int64_t>(size + first, 0);
  last = std::min(last < 0 ? std::max<int64_t>(size + last, 0) : last, size - 1);
  if (first > last) return {};
  return {static_cast<uint64_t>(first * unit), static_cast<uint64_t>((last + 1) * unit)};
}

void bitmap_count(Call& call) {
  const std::optional<Value> value = call.read(call[1], Type::kString);
  if (!value) return call.reply().integer(0);
  if (call.size() > 5) refuse_syntax();
  const int64_t first = call.size() > 2 ? to_integer(call[2]) : 0;
  const int64_t last = call.size() > 3 ? to_integer(call[3]) : -1;
  if (first < 0 && last < first) return call.reply().integer(0);
  const std::string_view bytes = string_of(*value);
  const BitRange range = to_bit_range(bytes, first, last, bits_per_index(call, 4));
  call.reply().integer(int64_t(count_set_bits(bytes, range)));
}

void bitmap_find(Call& call) {
  const int64_t bit = to_integer(call[2]);
  if (bit != 0 && bit != 1) refuse("The bit argument must be 1 or 0.");
  const std::optional<Value> value = call.read(call[1], Type::kString);
  if (!value) return call.reply().integer(-bit);
  if (call.size() > 6) refuse_syntax();
  const int64_t first = call.size() > 3 ? to_integer(call[3]) : 0;
  const int64_t unit = bits_per_index(call, 5);
  const bool bounded = call.size() > 4;
  const std::string_view bytes = string_of(*value);
  const BitRange range = to_bit_range(bytes, first, bounded ? to_integer(call[4]) : -1, unit);
  std::optional<uint64_t> found = find_bit(bytes, range, bit == 1);
  // With no end given, the zeros that follow the string count.
  if (!found && bit == 0 && !bounded && range.end != 0) found = range.end;
  call.reply().integer(found ? int64_t(*found) : -1);
}

// A source counts as padded with zeros to the result's length.
template <typename Operation>
void fold_bitmaps(std::string& result, Arguments sources, Operation operation) {
  for (const std::string_view source : sources) {
    size_t at = 0;
    for (uint64_t left, right; at + 8 <= source.size(); at += 8) {
      std::memcpy(&left, &result[at], 8);
      std::memcpy(&right, &source[at], 8);
      left = operation(left, right);
      std::memcpy(&result[at], &left, 8);
    }
    for (; at < source.size(); ++at) result[at] = char(operation(result[at], source[at]));
    if (operation(1, 0) == 0) std::fill(result.data() + at, result.data() + result.size(), 0);
  }
}

// The bits that exactly one source has.
std::string bits_of_one(Arguments sources, size_t size) {
  std::string odd(size, '\0');
  std::string several(size, '\0');
  for (const std::string_view source : sources) {
    for (size_t at = 0; at < source.size(); ++at) {
      several[at] = char(several[at] | (odd[at] & source[at]));
      odd[at] = char(odd[at] ^ source[at]);
    }
  }
  const std::string_view mask = several;
  fold_bitmaps(odd, {&mask, 1}, [](auto left, auto right) { return left & ~right; });
  return odd;
}

std::string combined_bitmaps(std::string_view operation, Arguments sources, size_t size) {
  if (operation == "ONE") return bits_of_one(sources, size);
  std::string result(size, operation == "NOT" || operation == "AND" ? '\xff' : '\0');
  if (operation == "AND") {
    fold_bitmaps(result, sources, std::bit_and());
  } else if (operation == "OR") {
    fold_bitmaps(result, sources, std::bit_or());
  } else if (operation == "XOR" || operation == "NOT") {
    fold_bitmaps(result, sources, std::bit_xor());
  } else if (operation == "DIFF") {
    fold_bitmaps(result, sources.first(1), std::bit_or());
    fold_bitmaps(result, sources.subspan(1), [](auto left, auto right) { return left & ~right; });
  } else {
    fold_bitmaps(result, sources.subspan(1), std::bit_or());
    const bool keeps = operation == "ANDOR";
    fold_bitmaps(result, sources.first(1),
                 [keeps](auto left, auto right) { return left & (keeps ? right : ~right); });
  }
  return result;
}

void bitmap_combine(Call& call) {
  const std::string operation = to_upper(call[1]);
  const bool compares = operation == "DIFF" || operation == "DIFF1" || operation == "ANDOR";
  if (!compares && operation != "AND" && operation != "OR" && operation != "XOR" &&
      operation != "NOT" && operation != "ONE") {
    refuse_syntax();
  }
  if (operation == "NOT" && call.size() != 4)
    refuse("BITOP NOT must be called with a single source key.");
  if (compares && call.size() < 5)
    refuse("BITOP " + operation + " must be called with at least two source keys.");

  std::vector<std::string_view> sources;
  size_t size = 0;
  for (const std::string_view key : call.words().subspan(3))
    size = std::max(size, sources.emplace_back(read_bitmap(call, key)).size());
  const std::string result = combined_bitmaps(operation, sources, size);

  if (size != 0) {
    call.replacing(call.database(), call[2], Type::kString);
    call.database().put(call[2], make_edited_string(call.keyspace().heap(), result));
    call.changed(call[2], KeyEvent::kString, "set");
  } else if (call.remove(call[2])) {
    call.changed_everything(1);
  }
  call.reply().integer(int64_t(size));
}

// One GET, SET or INCRBY of BITFIELD.
struct FieldOperation {
  enum class Kind { kGet, kSet, kAdd };
  enum class Overflow { kWrap, kSaturate, kFail };

  // The number that these bits stand for, of which only the low `width` count.
  int64_t wrapped(uint64_t bits) const {
    const int spare = 64 - width;
    return is_signed ? int64_t(bits << spare) >> spare : int64_t(bits << spare >> spare);
  }
  int64_t read(std::string_view bytes) const { return wrapped(read_bits(bytes, offset, width)); }

  std::optional<int64_t> result_from(int64_t old) const {
    // An unsigned field that is set to a negative number takes it for a huge one.
    const __int128_t exact = kind == Kind::kAdd ? __int128_t{old} + operand
                             : is_signed        ? __int128_t{operand}
                                                : __int128_t{uint64_t(operand)};
    const __int128_t most = (__int128_t{1} << (is_signed ? width - 1 : width)) - 1;
    const __int128_t nearest = std::clamp<__int128_t>(exact, is_signed ? -most - 1 : 0, most);
    if (nearest != exact && overflow == Overflow::kFail) return std::nullopt;
    return wrapped(uint64_t(overflow == Overflow::kSaturate ? nearest : exact));
  }

  Kind kind;
  Overflow overflow;
  bool is_signed;
  int width;
  uint64_t offset;
  int64_t operand;
};

std::vector<FieldOperation> read_field_operations(const Call& call) {
  using Kind = FieldOperation::Kind;
  using Overflow = FieldOperation::Overflow;
  std::vector<FieldOperation> operations;
  Overflow overflow = Overflow::kWrap;
  for (size_t i = 2; i < call.size();) {
    if (call.is(i, "overflow") && i + 1 < call.size()) {
      overflow = call.is(i + 1, "sat")    ? Overflow::kSaturate
                 : call.is(i + 1, "fail") ? Overflow::kFail
                                          : Overflow::kWrap;
      if (overflow == Overflow::kWrap && !call.is(i + 1, "wrap"))
        refuse("Invalid OVERFLOW type specified");
      i += 2;
      continue;
    }
    const Kind kind = call.is(i, "set")      ? Kind::kSet
                      : call.is(i, "incrby") ? Kind::kAdd
                                             : Kind::kGet;
    const size_t words = kind == Kind::kGet ? 3 : 4;
    if ((kind == Kind::kGet && !call.is(i, "get")) || i + words > call.size()) refuse_syntax();
    const std::string_view type = call[i + 1];
    const bool is_signed = type.starts_with('i');
    const int64_t width =
        is_signed || type.starts_with('u') ? parse_int64(type.substr(1)).value_or(0) : 0;
    if (width < 1 || width > (is_signed ? 64 : 63)) {
      refuse(
          "Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but "
          "i64 is.");
    }
    operations.push_back({kind, overflow, is_signed, int(width),
                          to_bit_offset(call, call[i + 2], int(width)),
                          kind == Kind::kGet ? 0 : to_integer(call[i + 3])});
    i += words;
  }
  return operations;
}

void bitmap_fields(Call& call) {
  const std::vector<FieldOperation> operations = read_field_operations(call);
  size_t needed = 0;
  for (const FieldOperation& field : operations) {
    if (field.kind != FieldOperation::Kind::kGet)
      needed = std::max(needed, (field.offset + field.width + 7) / 8);
  }
  Reply& reply = call.reply();
  reply.array(operations.size());
  if (needed == 0) {
    const std::string_view bytes = read_bitmap(call, call[1]);
    for (const FieldOperation& field : operations) reply.integer(field.read(bytes));
    return;
  }
  if (call.name() == "bitfield_ro") refuse("BITFIELD_RO only supports the GET subcommand");

  KeyCell cell = call.open(call[1], Type::kString);
  const bool grows = needed > string_of(cell.value()).size();
  const std::span<char> bytes = edit_string(cell, needed);
  size_t changes = 0;
  for (const FieldOperation& field : operations) {
    const int64_t old = field.read({bytes.data(), bytes.size()});
    if (field.kind == FieldOperation::Kind::kGet) {
      reply.integer(old);
    } else if (const std::optional<int64_t> result = field.result_from(old)) {
      write_bits(bytes, field.offset, field.width, *result);
      changes += grows || *result != old ? 1 : 0;
      reply.integer(field.kind == FieldOperation::Kind::kSet ? old : *result);
    } else {
      reply.null();
    }
  }
  if (changes != 0) {
    call.changed(call[1], KeyEvent::kString, "setbit", changes);
  } else if (grows) {
    call.changed_quietly(call[1]);
  }
}

void find_bitfield_key(Arguments words, KeyVisitor& visitor) {
  size_t next = 2;
  while (next < words.size()) {
    const bool gets = equals_ignoring_case(words[next], "get");
    if (!gets && !equals_ignoring_case(words[next], "overflow")) break;
    next += gets ? 3 : 2;
  }
  visitor.visit(words[1], kKeyAccess | (next == words.size() ? kKeyRO : kKeyRW | kKeyUpdate));
}

}  // namespace

CommandFamily bitmaps_commands() {
  constexpr uint32_t kGrows = kWrite | kDenyOom;
  constexpr KeySpec kReads = key_at(1, kKeyRO | kKeyAccess);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"bitcount", bitmap_count, -2, kReadOnly, kAclBitmap, {kReads}, "Counts the set bits of a string."},
    {"bitfield", bitmap_fields, -2, kGrows, kAclBitmap, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate | kKeyVariable)}, "Reads and changes integers of any width inside a string.", find_bitfield_key},
    {"bitfield_ro", bitmap_fields, -2, kReadOnly | kFast, kAclBitmap, {kReads}, "Reads integers of any width inside a string."},
    {"bitop", bitmap_combine, -4, kGrows, kAclBitmap, {key_at(2, kKeyOW | kKeyUpdate), keys_in(3, -1, kKeyRO | kKeyAccess)}, "Stores the bitwise combination of strings."},
    {"bitpos", bitmap_find, -3, kReadOnly, kAclBitmap, {kReads}, "Finds the first set or clear bit of a string."},
    {"getbit", bitmap_get, 3, kReadOnly | kFast, kAclBitmap, {kReads}, "Gives one bit of a string."},
    {"setbit", bitmap_set, 4, kGrows, kAclBitmap, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Sets or clears one bit of a string."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
