#include "server/formats/rdb/legacy.h"

#include "server/formats/rdb/decoder.h"

namespace cowbell::rdb {
namespace {

constexpr uint8_t kLegacyEnd = 255;
constexpr uint8_t kLegacyLongLength = 254;
constexpr uint16_t kZiplistUncounted = UINT16_MAX;

uint32_t legacy_length(Decoder& in, uint8_t first) {
  return first == kLegacyLongLength ? in.raw<uint32_t>() : first;
}

void convert_ziplist_entry(Decoder& in, ListpackBuilder& into) {
  const auto string = [&](size_t size) { into.append(in.input().take(size)); };
  const auto tag = in.raw<uint8_t>();
  if (tag < 0x40) return string(tag);
  if (tag < 0x80) return string((tag & 0x3F) << 8 | in.raw<uint8_t>());
  if (tag < 0xC0) return string(__builtin_bswap32(in.raw<uint32_t>()));
  if (tag >= 0xF1 && tag <= 0xFD) return into.append(int64_t{tag - 0xF1});
  switch (tag) {
    case 0xFE: return into.append(int64_t{in.raw<int8_t>()});
    case 0xC0: return into.append(int64_t{in.raw<int16_t>()});
    case 0xD0: return into.append(int64_t{in.raw<int32_t>()});
    case 0xE0: return into.append(in.raw<int64_t>());
    case 0xF0: {
      const int64_t low = in.raw<uint16_t>();
      return into.append(low + int64_t{in.raw<int8_t>()} * 65536);
    }
    default: throw Unreadable{"a ziplist has an unknown kind of entry"};
  }
}

void require_convertible(std::string_view bytes) {
  // An entry can be a little larger in a listpack.
  if (bytes.size() > Listpack::kMaxBytes / 2) throw Unreadable{"a compact value is too large"};
}

}  // namespace

void convert_ziplist(std::string_view bytes, ListpackBuilder& into) {
  require_convertible(bytes);
  Input input(bytes);
  Decoder in(input, 0);
  const auto size = in.raw<uint32_t>();
  in.raw<uint32_t>();  // The offset of the last entry.
  const auto count = in.raw<uint16_t>();
  for (uint8_t first = 0; (first = in.raw<uint8_t>()) != kLegacyEnd;) {
    legacy_length(in, first);  // Of the entry before.
    convert_ziplist_entry(in, into);
  }
  if (size != bytes.size() || input.offset() != size ||
      (count != kZiplistUncounted && count != into.size())) {
    throw Unreadable{"a ziplist disagrees with its header"};
  }
}

void convert_zipmap(std::string_view bytes, ListpackBuilder& into) {
  require_convertible(bytes);
  Input input(bytes);
  Decoder in(input, 0);
  const auto count = in.raw<uint8_t>();
  for (uint8_t first = 0; (first = in.raw<uint8_t>()) != kLegacyEnd;) {
    into.append(input.take(legacy_length(in, first)));
    const uint32_t value_size = legacy_length(in, in.raw<uint8_t>());
    const auto unused = in.raw<uint8_t>();
    into.append(input.take(value_size));
    input.take(unused);
  }
  if (input.offset() != bytes.size() || (count < kLegacyLongLength && count != into.size() / 2)) {
    throw Unreadable{"a zipmap disagrees with its header"};
  }
}

}  // namespace cowbell::rdb
