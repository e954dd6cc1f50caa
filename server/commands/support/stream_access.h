#pragma once

// What the families of stream commands share.

#include "server/core/call.h"
#include "server/store/types/stream.h"

namespace cowbell {

// "ms-sequence", or "ms" with the sequence that is given.
std::optional<StreamId> parse_stream_id(std::string_view word, uint64_t missing_sequence = 0);
StreamId to_stream_id(std::string_view word, uint64_t missing_sequence = 0);
// Also takes "-" and "+".
StreamId to_stream_bound(std::string_view word, uint64_t missing_sequence = 0);
// The inclusive ends of a range. Each also takes "(ID", which leaves that one out.
StreamId to_range_start(std::string_view word);
StreamId to_range_end(std::string_view word);

void reply_stream_id(Reply& reply, StreamId id);
void reply_stream_entry(Reply& reply, const StreamEntry& entry);
// An array of at most `most` entries.
void reply_stream_range(Reply& reply, const StreamView& stream, StreamId first, StreamId last,
                        size_t most, Direction direction = Direction::kForward);

// Null if the key or the group is missing.
const StreamGroup* find_stream_group(const std::optional<Value>& stream, std::string_view name);
[[noreturn]] void refuse_missing_group(std::string_view key, std::string_view group);
[[noreturn]] void refuse_missing_key_or_group(std::string_view key, std::string_view group,
                                              std::string_view where = {});

// Reports a change to a group. As in Redis, it does not spoil a transaction that watches the key.
void stream_group_changed(Call& call, std::string_view key, std::string_view event);

// One consumer's dealings with a group that exists. Who gets which entry depends on the time, so
// each change is logged as its outcome.
class ConsumerSession {
 public:
  ConsumerSession(Call& call, std::string_view key, std::string_view group,
                  std::string_view consumer);

  StreamView stream() const { return editor_.view(); }
  const StreamGroup& group() const { return group_.group(); }

  // Notes that the consumer has been seen, and creates it if need be.
  void attend();
  void deliver(std::span<const StreamId> ids, int64_t delivered_ms, uint64_t deliveries);
  // For a pending entry that the stream no longer has.
  void forget(StreamId id);
  void move_to(GroupPosition position);

 private:
  Call& call_;
  KeyCell cell_;
  StreamEditor editor_;
  GroupEditor group_;
  std::string_view consumer_;
  bool attended_ = false;
};

}  // namespace cowbell
