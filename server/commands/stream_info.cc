// XINFO.

#include <algorithm>

#include "server/commands/support/stream_access.h"
#include "server/core/help.h"

namespace cowbell {
namespace {

StreamView read_described_stream(const Call& call) {
  const std::optional<Value> value = call.read(call[2], Type::kStream);
  if (!value) refuse("no such key");
  return StreamView(*value);
}

template <typename Integer>
void describe_figure(Reply& reply, std::string_view name, Integer figure) {
  reply.bulk(name);
  reply.integer(static_cast<int64_t>(figure));
}

void describe_id(Reply& reply, std::string_view name, StreamId id) {
  reply.bulk(name);
  reply_stream_id(reply, id);
}

void begin_named(Reply& reply, size_t pairs, std::string_view name) {
  reply.map(pairs);
  reply.bulk("name");
  reply.bulk(name);
}

void describe_position(Reply& reply, const StreamView& stream, GroupPosition position) {
  describe_id(reply, "last-delivered-id", position.last_delivered);
  reply.bulk("entries-read");
  position.entries_read != GroupPosition::kUnknown ? reply.integer(position.entries_read)
                                                   : reply.null();
  reply.bulk("lag");
  const std::optional<int64_t> lag = stream.lag(position);
  lag ? reply.integer(*lag) : reply.null();
}

// Those of one consumer, or if it is null, of the whole group.
void describe_pending(Reply& reply, const StreamGroup& group, const StreamConsumer* consumer,
                      size_t most) {
  const size_t size = consumer != nullptr ? consumer->pending.size() : group.pending.size();
  describe_figure(reply, "pel-count", size);
  if (consumer == nullptr && group.released_count() != 0)
    describe_figure(reply, "nacked-count", group.released_count());
  reply.bulk("pending");
  reply.array(std::min(size, most));
  group.walk_pending({}, consumer, [&](const PendingEntry& entry) {
    reply.array(consumer != nullptr ? 3 : 4);
    reply_stream_id(reply, entry.id);
    if (consumer == nullptr) reply.bulk(entry.consumer());
    reply.integer(std::max<int64_t>(entry.delivered_ms, 0));
    reply.integer(static_cast<int64_t>(entry.deliveries));
    return --most != 0;
  });
}

void describe_in_full(Reply& reply, const StreamView& stream, size_t most) {
  reply.bulk("entries");
  reply_stream_range(reply, stream, {}, StreamId::max(), most);
  reply.bulk("groups");
  reply.array(stream.groups().size());
  stream.groups().for_each([&](const StreamGroup& group) {
    begin_named(reply, group.released_count() != 0 ? 8 : 7, group.name());
    describe_position(reply, stream, group.position);
    describe_pending(reply, group, nullptr, most);
    reply.bulk("consumers");
    reply.array(group.consumers.size());
    group.consumers.for_each([&](const StreamConsumer& consumer) {
      begin_named(reply, 5, consumer.name());
      describe_figure(reply, "seen-time", consumer.seen_ms);
      describe_figure(reply, "active-time", consumer.active_ms);
      describe_pending(reply, group, &consumer, most);
    });
  });
}

void describe_idempotence(Call& call, const StreamIdempotence& idempotence) {
  size_t producers = 0;
  size_t messages = 0;
  std::string_view latest;
  idempotence.records().for_each([&](const StreamIdempotence::Record& record) {
    if (!idempotence.is_recent(record, call.now_ms())) return;
    ++messages;
    if (std::exchange(latest, record.producer()) != record.producer()) ++producers;
  });
  Reply& reply = call.reply();
  describe_figure(reply, "idmp-duration", idempotence.limits.seconds);
  describe_figure(reply, "idmp-maxsize", idempotence.limits.per_producer);
  describe_figure(reply, "pids-tracked", producers);
  describe_figure(reply, "iids-tracked", messages);
  describe_figure(reply, "iids-added", idempotence.counters.added);
  describe_figure(reply, "iids-duplicates", idempotence.counters.duplicates);
}

void describe_stream(Call& call) {
  const StreamView stream = read_described_stream(call);
  const bool in_full = call.size() > 3;
  const bool has_count = call.size() == 6 && call.is(4, "count");
  if (in_full && (!call.is(3, "full") || (call.size() != 4 && !has_count)))
    call.refuse_subcommand_syntax();
  const int64_t count = has_count ? to_integer(call[5]) : -1;

  Reply& reply = call.reply();
  // Older client libraries fail on a field that they do not know, so these are given only where
  // they say something.
  const bool is_idempotent = stream.idempotence().in_use();
  reply.map((in_full ? 9 : 10) + (is_idempotent ? 6 : 0));
  describe_figure(reply, "length", stream.size());
  describe_figure(reply, "radix-tree-keys", stream.blocks().size());
  describe_figure(reply, "radix-tree-nodes", stream.blocks().node_count());
  describe_id(reply, "last-generated-id", stream.history().last_id);
  describe_id(reply, "max-deleted-entry-id", stream.history().max_deleted_id);
  describe_figure(reply, "entries-added", stream.history().entries_added);
  describe_id(reply, "recorded-first-entry-id", stream.first_id());
  if (is_idempotent) describe_idempotence(call, stream.idempotence());
  if (in_full)
    return describe_in_full(reply, stream, count < 0 ? 10 : count == 0 ? SIZE_MAX : count);

  describe_figure(reply, "groups", stream.groups().size());
  for (const Direction direction : {Direction::kForward, Direction::kBackward}) {
    reply.bulk(direction == Direction::kForward ? "first-entry" : "last-entry");
    if (stream.size() == 0) reply.null();
    stream.walk({}, StreamId::max(), direction, [&](const StreamEntry& entry) {
      reply_stream_entry(reply, entry);
      return false;
    });
  }
}

void describe_stream_groups(Call& call) {
  const StreamView stream = read_described_stream(call);
  Reply& reply = call.reply();
  reply.array(stream.groups().size());
  stream.groups().for_each([&](const StreamGroup& group) {
    begin_named(reply, 6, group.name());
    describe_figure(reply, "consumers", group.consumers.size());
    describe_figure(reply, "pending", group.pending.size());
    describe_position(reply, stream, group.position);
  });
}

void describe_stream_consumers(Call& call) {
  const StreamGroup* group = find_by_name(read_described_stream(call).groups(), call[3]);
  if (group == nullptr) refuse_missing_group(call[2], call[3]);
  Reply& reply = call.reply();
  reply.array(group->consumers.size());
  group->consumers.for_each([&](const StreamConsumer& consumer) {
    begin_named(reply, 4, consumer.name());
    describe_figure(reply, "pending", consumer.pending.size());
    describe_figure(reply, "idle", idle_ms_since(call, consumer.seen_ms));
    describe_figure(reply, "inactive",
                    consumer.active_ms < 0 ? -1 : idle_ms_since(call, consumer.active_ms));
  });
}

}  // namespace

CommandFamily stream_info_commands() {
  constexpr KeySpec kReads = key_at(2, kKeyRO | kKeyAccess);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xinfo", nullptr, -2, 0, 0, {}, "Describes a stream."},
    {"xinfo|consumers", describe_stream_consumers, 4, kReadOnly, kAclStream, {kReads}, "Lists a group's consumers."},
    {"xinfo|groups", describe_stream_groups, 3, kReadOnly, kAclStream, {kReads}, "Lists a stream's consumer groups."},
    {"xinfo|stream", describe_stream, -3, kReadOnly, kAclStream, {kReads}, "Gives a stream's counters, or with FULL, its contents too."},
    help_row("xinfo|help", kAclStream),
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
