#include "server/formats/rdb/value_writer.h"

#include "server/formats/rdb/stream_codec.h"
#include "server/store/types/hash.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/sorted_set.h"
#include "server/store/types/string_value.h"

namespace cowbell::rdb {
namespace {

bool has_field_ttls(const Value& value) {
  return value.type == Type::kHash && HashView(value).earliest_expiry() != kNoExpiry;
}

void write_list(Encoder& out, const ListView& list) {
  out.length(list.node_count());
  list.for_each_node(
      [&](std::string_view listpack) {
        out.length(kPackedListNode);
        out.string(listpack);
      },
      [&](std::string_view element) {
        out.length(kPlainListNode);
        out.string(element);
      });
}

void write_set(Encoder& out, const SetView& set) {
  out.length(set.size());
  set.for_each([&](std::string_view member) { out.string(member); });
}

void write_sorted_set(Encoder& out, const SortedSetView& sorted_set) {
  out.length(sorted_set.size());
  // Highest first, which is the order that Redis's skip list is quickest to take.
  sorted_set.for_each({0, sorted_set.size()}, Direction::kBackward, [&](const ScoredMember& item) {
    out.string(item.member);
    out.output().put_raw(item.score);
  });
}

void write_hash(Encoder& out, const HashView& hash, Tag tag) {
  const bool timed = tag == Tag::kTimedHash;
  int64_t earliest = INT64_MAX;
  if (timed) {
    hash.for_each([&](const HashField& field) {
      if (field.expires_at != kNoExpiry) earliest = std::min(earliest, field.expires_at);
    });
    out.output().put_raw(earliest);
  }
  out.length(hash.size());
  hash.for_each([&](const HashField& field) {
    if (timed) out.length(field.expires_at == kNoExpiry ? 0 : field.expires_at - earliest + 1);
    out.key(field.name);
    out.string(field.value);
    if (tag == Tag::kValkeyTimedHash) out.output().put_raw(field.expires_at);
  });
}

}  // namespace

int version_for(const Value& value) {
  if (value.type == Type::kStream) {
    const Tag tag = stream_tag_for(value);
    return tag == Tag::kStream5   ? kReleasedEntryVersion
           : tag == Tag::kStream4 ? kIdempotenceVersion
                                  : kUsualVersion;
  }
  return has_field_ttls(value) ? kFieldExpiryVersion : kUsualVersion;
}

Tag tag_for(const Value& value, int version) {
  const bool packed = value.encoding == Encoding::kListpack;
  switch (value.type) {
    case Type::kString: return Tag::kString;
    case Type::kList: return Tag::kListOfListpacks;
    // Version 10 has no listpack form of a set.
    case Type::kSet: return value.encoding == Encoding::kIntset ? Tag::kSetIntset : Tag::kSet;
    case Type::kSortedSet: return packed ? Tag::kSortedSetListpack : Tag::kSortedSet;
    case Type::kHash:
      if (packed) return Tag::kHashListpack;
      if (!has_field_ttls(value)) return Tag::kHash;
      return version == kValkeyVersion ? Tag::kValkeyTimedHash : Tag::kTimedHash;
    case Type::kStream: break;
  }
  return version == kValkeyVersion ? Tag::kStream2 : stream_tag_for(value);
}

void write_value(Encoder& out, Tag tag, const Value& value) {
  switch (tag) {
    case Tag::kString: return out.string(string_of(value));
    case Tag::kListOfListpacks: return write_list(out, ListView(value));
    case Tag::kSet: return write_set(out, SetView(value));
    case Tag::kSortedSet: return write_sorted_set(out, SortedSetView(value));
    case Tag::kHash:
    case Tag::kValkeyTimedHash:
    case Tag::kTimedHash: return write_hash(out, HashView(value), tag);
    case Tag::kStream2:
    case Tag::kStream4:
    case Tag::kStream5: return write_stream(out, tag, value);
    default: return out.string(value.bytes);
  }
}

}  // namespace cowbell::rdb
