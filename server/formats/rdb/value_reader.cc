#include "server/formats/rdb/value_reader.h"

#include <fmt/core.h>

#include <cmath>

#include "server/formats/rdb/legacy.h"
#include "server/formats/rdb/stream_codec.h"
#include "server/store/types/hash.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/sorted_set.h"
#include "server/store/types/string_value.h"

namespace cowbell::rdb {
namespace {

void require_sound(bool sound, const char* otherwise) {
  if (!sound) throw Unreadable{otherwise};
}

// The next string as a listpack, whichever compact encoding it was stored in.
std::string_view read_compact(Decoder& in, Tag tag, ListpackBuilder& converted) {
  const std::string_view bytes = in.string();
  if (tag >= Tag::kHashListpack) return bytes;
  converted.clear();
  (tag == Tag::kHashZipmap ? convert_zipmap : convert_ziplist)(bytes, converted);
  return converted.finish();
}

bool read_list(Decoder& in, Tag tag, ListEditor list) {
  ListpackBuilder converted;
  for (uint64_t left = tag == Tag::kListZiplist ? 1 : in.length(); left > 0; --left) {
    uint64_t node = tag == Tag::kList ? kPlainListNode : kPackedListNode;
    if (tag == Tag::kListOfListpacks) node = in.length();
    if (node == kPlainListNode) {
      list.push(ListEnd::kTail, in.string());
    } else {
      require_sound(
          node == kPackedListNode && list.append_listpack(read_compact(in, tag, converted)),
          "a list's node is malformed");
    }
  }
  return list.view().size() != 0;
}

bool read_set(Decoder& in, Tag tag, SetEditor set) {
  if (tag == Tag::kSet) {
    const uint64_t size = in.length();
    set.reserve(in.plausible(size));
    for (uint64_t left = size; left > 0; --left) {
      require_sound(set.add(in.string()), "a set repeats a member");
    }
  } else {
    const std::string_view bytes = in.string();
    require_sound(tag == Tag::kSetIntset ? set.adopt_intset(bytes) : set.adopt_listpack(bytes),
                  "a compact set is malformed");
  }
  return set.view().size() != 0;
}

bool read_sorted_set(Decoder& in, Tag tag, SortedSetEditor sorted_set) {
  if (tag == Tag::kSortedSet || tag == Tag::kSortedSetTextScores) {
    const uint64_t size = in.length();
    sorted_set.reserve(in.plausible(size));
    std::string member;
    for (uint64_t left = size; left > 0; --left) {
      member = in.string();
      const double score = tag == Tag::kSortedSet ? in.raw<double>() : in.text_score();
      require_sound(!std::isnan(score), "a score is not a number");
      require_sound(sorted_set.set(member, score), "a sorted set repeats a member");
    }
  } else {
    ListpackBuilder converted;
    require_sound(sorted_set.adopt_listpack(read_compact(in, tag, converted)),
                  "a compact sorted set is malformed");
  }
  return sorted_set.view().size() != 0;
}

void add_field(HashEditor& hash, const HashField& field, int64_t now_ms) {
  // Valkey allows later ones than the format that we write can hold.
  require_sound(field.expires_at >= kNoExpiry && field.expires_at <= int64_t{kLatestFieldExpiry},
                "a hash field's expiry time is out of range");
  if (field.expires_at != kNoExpiry && field.expires_at < now_ms) return;
  require_sound(hash.set(field.name, field.value, field.expires_at), "a hash repeats a field");
}

// Redis stores 0 for no expiry time, and otherwise counts on from `base`.
int64_t field_expiry(uint64_t stored, uint64_t base) {
  if (stored == 0) return kNoExpiry;
  require_sound(stored <= kLatestFieldExpiry && base + stored <= kLatestFieldExpiry,
                "a hash field's expiry time is out of range");
  return static_cast<int64_t>(base + stored);
}

void read_hash_fields(Decoder& in, Tag tag, HashEditor& hash, int64_t now_ms) {
  const bool expiry_last = tag != Tag::kHash && in.is_valkey();
  const bool expiry_first = tag != Tag::kHash && !in.is_valkey();
  const uint64_t base = tag == Tag::kTimedHash ? in.raw<uint64_t>() - 1 : 0;
  const uint64_t size = in.length();
  hash.reserve(in.plausible(size));
  std::string name;
  std::string held_value;
  for (uint64_t left = size; left > 0; --left) {
    int64_t expires_at = expiry_first ? field_expiry(in.length(), base) : kNoExpiry;
    name = in.string();
    std::string_view value = in.string();
    if (expiry_last) {
      value = held_value = value;
      expires_at = in.raw<int64_t>();
    }
    add_field(hash, {name, value, expires_at}, now_ms);
  }
}

void read_timed_listpack(Decoder& in, Tag tag, HashEditor& hash, int64_t now_ms) {
  if (tag == Tag::kTimedHashListpack) in.raw<int64_t>();  // The earliest expiry time.
  const std::string_view bytes = in.string();
  require_sound(Listpack::is_valid(bytes) && Listpack(bytes).size() % 3 == 0,
                "a compact hash is malformed");
  const Listpack triples(bytes);
  for (const char* entry = triples.first(); entry != triples.end();) {
    const Element::Text name = packed_entry::read(entry).text();
    const Element::Text value = packed_entry::read(entry).text();
    const int64_t stored = packed_entry::read(entry).to_integer().value_or(-1);
    add_field(hash, {name, value, field_expiry(stored, 0)}, now_ms);
  }
}

bool read_hash(Decoder& in, Tag tag, HashEditor hash, int64_t now_ms) {
  if (tag == Tag::kHash || tag == Tag::kTimedHash || tag == Tag::kTimedHashPreRelease) {
    read_hash_fields(in, tag, hash, now_ms);
  } else if (tag == Tag::kTimedHashListpack || tag == Tag::kTimedHashListpackPreRelease) {
    read_timed_listpack(in, tag, hash, now_ms);
  } else {
    ListpackBuilder converted;
    require_sound(hash.adopt_listpack(read_compact(in, tag, converted)),
                  "a compact hash is malformed");
  }
  return hash.view().size() != 0;
}

}  // namespace

std::string module_name(uint64_t id) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string name;
  for (int shift = 58; shift >= 10; shift -= 6) name += kAlphabet[id >> shift & 63];
  return name;
}

Type type_of(Decoder& in, Tag tag) {
  if (!in.is_valkey() || tag <= Tag::kValkeyTimedHash) {
    switch (tag) {
      case Tag::kString: return Type::kString;
      case Tag::kList:
      case Tag::kListZiplist:
      case Tag::kListOfZiplists:
      case Tag::kListOfListpacks: return Type::kList;
      case Tag::kSet:
      case Tag::kSetIntset:
      case Tag::kSetListpack: return Type::kSet;
      case Tag::kSortedSetTextScores:
      case Tag::kSortedSet:
      case Tag::kSortedSetZiplist:
      case Tag::kSortedSetListpack: return Type::kSortedSet;
      case Tag::kHash:
      case Tag::kHashZipmap:
      case Tag::kHashZiplist:
      case Tag::kHashListpack:
      case Tag::kTimedHashPreRelease:
      case Tag::kTimedHashListpackPreRelease:
      case Tag::kTimedHash:
      case Tag::kTimedHashListpack: return Type::kHash;
      case Tag::kStream1:
      case Tag::kStream2:
      case Tag::kStream3:
      case Tag::kStream4:
      case Tag::kStream5: return Type::kStream;
      case Tag::kModulePreRelease:
      case Tag::kModule:
        throw Unreadable{fmt::format("its type is {}, of a module, and Cowbell has no modules",
                                     module_name(in.length()))};
      case Tag::kArray: throw Unreadable{"its type is array, which Cowbell does not hold"};
      default: break;
    }
  }
  throw Unreadable{fmt::format("its type, {} in {}'s numbering, is not one that Cowbell holds",
                               static_cast<int>(tag), in.is_valkey() ? "Valkey" : "Redis")};
}

bool read_value(Decoder& in, Tag tag, ValueCell& cell, int64_t now_ms) {
  switch (cell.value().type) {
    case Type::kString: cell.assign(make_string(cell.context().heap, in.string())); break;
    case Type::kList: return read_list(in, tag, ListEditor(cell));
    case Type::kSet: return read_set(in, tag, SetEditor(cell));
    case Type::kSortedSet: return read_sorted_set(in, tag, SortedSetEditor(cell));
    case Type::kHash: return read_hash(in, tag, HashEditor(cell), now_ms);
    case Type::kStream: read_stream(in, tag, cell); break;
  }
  return true;
}

}  // namespace cowbell::rdb
