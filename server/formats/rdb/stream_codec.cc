#include "server/formats/rdb/stream_codec.h"

#include <algorithm>

#include "server/store/types/stream.h"

namespace cowbell::rdb {
namespace {

constexpr uint8_t kRawStreamIdBytes = 16;

void write_id(Encoder& out, StreamId id) {
  out.length(id.ms);
  out.length(id.sequence);
}

void write_raw_id(Encoder& out, StreamId id) {
  out.output().put_raw(__builtin_bswap64(id.ms));
  out.output().put_raw(__builtin_bswap64(id.sequence));
}

void write_group(Encoder& out, const StreamGroup& group) {
  out.key(group.name());
  write_id(out, group.position.last_delivered);
  out.length(group.position.entries_read);
  out.length(group.pending.size());
  group.pending.for_each([&](const PendingEntry& entry) {
    write_raw_id(out, entry.id);
    out.output().put_raw(entry.delivered_ms);
    out.length(entry.deliveries);
  });
  out.length(group.consumers.size());
  group.consumers.for_each([&](const StreamConsumer& consumer) {
    out.key(consumer.name());
    out.output().put_raw(consumer.seen_ms);
    out.length(consumer.pending.size());
    consumer.pending.for_each([&](StreamId id) { write_raw_id(out, id); });
  });
}

class StreamReader {
 public:
  StreamReader(Decoder& in, Tag tag, ValueCell& cell) : in_(in), tag_(tag), stream_(cell) {}

  void read() {
    for (uint64_t blocks = in_.length(); blocks > 0; --blocks) read_block();
    read_history();
    for (uint64_t groups = in_.length(); groups > 0; --groups) read_group();
    if (tag_ >= Tag::kStream4) read_idempotence();
  }

 private:
  static void require(bool sound, const char* otherwise) {
    if (!sound) throw Unreadable{otherwise};
  }
  static StreamId raw_id(Decoder& in) {
    return {__builtin_bswap64(in.raw<uint64_t>()), __builtin_bswap64(in.raw<uint64_t>())};
  }
  StreamId id() { return {in_.length(), in_.length()}; }

  void read_block() {
    Input base_bytes(in_.string());
    require(base_bytes.size() == kRawStreamIdBytes, "a stream's block has a malformed ID");
    Decoder base_in(base_bytes, 0);
    const StreamId base = raw_id(base_in);
    require(stream_.append_block(base, in_.string()), "a stream's block is malformed");
  }

  void read_history() {
    const uint64_t size = in_.length();
    StreamHistory history{.last_id = id(), .entries_added = size};
    if (tag_ >= Tag::kStream2) {
      id();  // The first entry's.
      history.max_deleted_id = id();
      history.entries_added = in_.length();
    }
    const StreamView view = stream_.view();
    require(size == view.size(), "a stream disagrees with its length");
    require(size == 0 || view.blocks().back().last_live <= history.last_id,
            "a stream has entries after its last ID");
    stream_.set_history(history);
  }

  void read_group() {
    const std::string name(in_.string());
    GroupPosition position{id()};
    position.entries_read = tag_ >= Tag::kStream2
                                ? static_cast<int64_t>(in_.length())
                                : stream_.view().entries_added_up_to(position.last_delivered);
    require(position.entries_read >= GroupPosition::kUnknown, "a group has read a negative number");
    require(stream_.add_group(name, position), "a stream repeats a group");
    GroupEditor group = *stream_.edit_group(name);

    std::vector<PendingEntry> pending;
    for (uint64_t left = in_.length(); left > 0; --left) {
      const PendingEntry entry{raw_id(in_), in_.raw<int64_t>(), in_.length(), nullptr};
      require(pending.empty() || pending.back().id < entry.id, "pending entries are out of order");
      pending.push_back(entry);
    }
    for (uint64_t left = in_.length(); left > 0; --left) read_consumer(group, pending);
    require(tag_ < Tag::kStream5 || in_.length() == 0,
            "it is a stream with entries released by XNACK, which Cowbell does not hold");
    require(group.group().pending.size() == pending.size(), "a pending entry has no consumer");
  }

  void read_consumer(GroupEditor& group, const std::vector<PendingEntry>& pending) {
    const std::string name(in_.string());
    require(group.see_consumer(name, in_.raw<int64_t>()), "a group repeats a consumer");
    if (tag_ >= Tag::kStream3) in_.raw<int64_t>();  // When it last got something.
    for (uint64_t left = in_.length(); left > 0; --left) {
      const StreamId wanted = raw_id(in_);
      const auto entry = std::partition_point(pending.begin(), pending.end(),
                                              [&](const auto& other) { return other.id < wanted; });
      require(entry != pending.end() && entry->id == wanted &&
                  group.assign(wanted, name, entry->delivered_ms, entry->deliveries),
              "a consumer's pending entries disagree with its group's");
    }
  }

  // Redis 8.6's XADD IDMP: two settings, the IDs that it remembers, and two counters.
  void read_idempotence() {
    id();
    for (uint64_t producers = in_.length(); producers > 0; --producers) {
      in_.string();
      require(in_.length() == 0,
              "it is a stream that remembers IDs for XADD IDMP, which Cowbell does not hold");
    }
    id();
  }

  Decoder& in_;
  Tag tag_;
  StreamEditor stream_;
};

}  // namespace

void write_stream(Encoder& out, const Value& value) {
  const StreamView stream(value);
  out.length(stream.blocks().size());
  stream.blocks().for_each([&](const StreamBlock& block) {
    out.length(kRawStreamIdBytes);
    write_raw_id(out, block.base);
    out.string(block.listpack().bytes());
  });
  out.length(stream.size());
  write_id(out, stream.history().last_id);
  write_id(out, stream.first_id());
  write_id(out, stream.history().max_deleted_id);
  out.length(stream.history().entries_added);
  out.length(stream.groups().size());
  stream.groups().for_each([&](const StreamGroup& group) { write_group(out, group); });
}

void read_stream(Decoder& in, Tag tag, ValueCell& cell) { StreamReader(in, tag, cell).read(); }

}  // namespace cowbell::rdb
