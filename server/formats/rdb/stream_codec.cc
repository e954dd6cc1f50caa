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

// What Redis has for a stream that has never been given limits of its own.
constexpr StreamIdempotence::Limits kUsualIdempotence{100, 100};

void write_released(Encoder& out, const StreamGroup& group, size_t count) {
  for (size_t rank = 0; rank < count; ++rank) write_raw_id(out, group.by_idleness[rank].id);
}

void write_group(Encoder& out, Tag tag, const StreamGroup& group) {
  out.key(group.name());
  write_id(out, group.position.last_delivered);
  out.length(group.position.entries_read);
  out.length(group.pending.size());
  group.pending.for_each([&](const PendingEntry& entry) {
    write_raw_id(out, entry.id);
    out.output().put_raw(std::max<int64_t>(entry.delivered_ms, 0));
    out.length(entry.deliveries);
  });
  const size_t released = group.released_count();
  const size_t adopted = tag < Tag::kStream5 ? released : 0;
  const auto write_consumer = [&](std::string_view name, const StreamConsumer& consumer) {
    const size_t extra = name.empty() ? adopted : 0;
    out.key(name);
    out.output().put_raw(consumer.seen_ms);
    if (tag >= Tag::kStream3) out.output().put_raw(consumer.active_ms);
    out.length(consumer.pending.size() + extra);
    consumer.pending.for_each([&](StreamId id) { write_raw_id(out, id); });
    write_released(out, group, extra);
  };
  const bool adds_consumer = adopted != 0 && group.find_consumer("") == nullptr;
  out.length(group.consumers.size() + (adds_consumer ? 1 : 0));
  if (adds_consumer) write_consumer("", {});
  group.consumers.for_each([&](const StreamConsumer& each) { write_consumer(each.name(), each); });
  if (tag < Tag::kStream5) return;
  out.length(released);
  write_released(out, group, released);
}

void write_idempotence(Encoder& out, const StreamIdempotence& idempotence) {
  const StreamIdempotence::Limits limits =
      idempotence.in_use() ? idempotence.limits : kUsualIdempotence;
  out.length(limits.seconds);
  out.length(limits.per_producer);
  const RankedTree<StreamIdempotence::Record>& records = idempotence.records();
  std::vector<size_t> ends;  // Of each producer's records.
  for (size_t rank = 1; rank <= records.size(); ++rank) {
    if (rank == records.size() || records[rank].producer() != records[rank - 1].producer())
      ends.push_back(rank);
  }
  out.length(ends.size());
  size_t rank = 0;
  for (const size_t end : ends) {
    out.key(records[rank].producer());
    for (out.length(end - rank); rank < end; ++rank) {
      out.key(records[rank].message());
      write_id(out, records[rank].id);
    }
  }
  out.length(idempotence.counters.added);
  out.length(idempotence.counters.duplicates);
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
    for (uint64_t left = tag_ >= Tag::kStream5 ? in_.length() : 0; left > 0; --left) {
      const PendingEntry& entry = read_unowned(group, pending);
      group.release(entry.id, entry.deliveries);
    }
    require(group.group().pending.size() == pending.size(), "a pending entry has no consumer");
  }

  // Reads the ID of a pending entry that nobody has taken yet.
  const PendingEntry& read_unowned(const GroupEditor& group,
                                   const std::vector<PendingEntry>& pending) {
    const StreamId wanted = raw_id(in_);
    const auto entry = std::partition_point(pending.begin(), pending.end(),
                                            [&](const auto& other) { return other.id < wanted; });
    require(entry != pending.end() && entry->id == wanted &&
                group.group().find_pending(wanted) == nullptr,
            "a consumer's pending entries disagree with its group's");
    return *entry;
  }

  void read_consumer(GroupEditor& group, const std::vector<PendingEntry>& pending) {
    const std::string name(in_.string());
    const auto seen_ms = in_.raw<int64_t>();
    require(group.see_consumer(name, seen_ms), "a group repeats a consumer");
    group.set_active(name, tag_ >= Tag::kStream3 ? in_.raw<int64_t>() : seen_ms);
    for (uint64_t left = in_.length(); left > 0; --left) {
      const PendingEntry& entry = read_unowned(group, pending);
      group.assign(entry.id, name, entry.delivered_ms, entry.deliveries);
    }
  }

  void read_idempotence() {
    const uint64_t seconds = in_.length();
    const uint64_t per_producer = in_.length();
    require(seconds >= 1 && seconds <= 86400 && per_producer >= 1 && per_producer <= 10000,
            "a stream's limits for XADD IDMP are out of range");
    StreamIdempotence& idempotence = stream_.idempotence();
    idempotence.limits = {int64_t(seconds), int64_t(per_producer)};
    for (uint64_t producers = in_.length(); producers > 0; --producers) {
      const std::string producer(in_.string());
      for (uint64_t left = in_.length(); left > 0; --left) {
        const std::string message(in_.string());
        idempotence.remember(stream_.account(), producer, message, id());
      }
    }
    idempotence.counters = {in_.length(), in_.length()};
    // Every stream of Redis 8.6 has all this. One that never used it can go in an older file.
    if (idempotence.limits == kUsualIdempotence && idempotence.records().empty() &&
        idempotence.counters.added == 0) {
      idempotence.limits = {};
    }
  }

  Decoder& in_;
  Tag tag_;
  StreamEditor stream_;
};

}  // namespace

Tag stream_tag_for(const Value& value) {
  const StreamView stream(value);
  bool has_released = false;
  stream.groups().for_each(
      [&](const StreamGroup& group) { has_released |= group.released_count() != 0; });
  if (has_released) return Tag::kStream5;
  return stream.idempotence().in_use() ? Tag::kStream4 : Tag::kStream2;
}

void write_stream(Encoder& out, Tag tag, const Value& value) {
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
  stream.groups().for_each([&](const StreamGroup& group) { write_group(out, tag, group); });
  if (tag >= Tag::kStream4) write_idempotence(out, stream.idempotence());
}

void read_stream(Decoder& in, Tag tag, ValueCell& cell) { StreamReader(in, tag, cell).read(); }

}  // namespace cowbell::rdb
