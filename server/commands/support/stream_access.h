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
// The caller adds `more` elements to its array.
void reply_stream_entry(Reply& reply, const StreamEntry& entry, size_t more = 0);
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

// What deleting an entry means for the groups that refer to it.
enum class ReferencePolicy {
  kKeep,     // KEEPREF: it stays pending.
  kDelete,   // DELREF: it stops being pending.
  kRespect,  // ACKED: it is not deleted.
};
std::optional<ReferencePolicy> reference_policy_at(const Call& call, size_t index);
// Whether some group has yet to be given the entry, or to acknowledge it.
bool is_referenced(const StreamView& stream, StreamId id);
// Takes the entries out of every group's pending ones, and logs that.
void drop_references(Call& call, StreamEditor& stream, std::span<const StreamId> ids);
// Logs the words followed by the IDs, unless there are none.
void log_with_ids(Call& call, std::initializer_list<std::string_view> words,
                  std::span<const StreamId> ids);

// A loaded file may give any time at all.
int64_t idle_ms_since(const Call& call, int64_t unix_ms);
// The count stops at what XNACK FATAL sets.
constexpr uint64_t one_more_delivery(uint64_t deliveries) {
  return deliveries + (deliveries == INT64_MAX ? 0 : 1);
}

// For XADD IDMP. The first use gives the stream the server's default limits.
StreamIdempotence& idempotence_of(const Call& call, StreamEditor& stream);

// One consumer's dealings with a group that exists. Who gets which entry depends on the time, so
// each change is logged as its outcome.
class ConsumerSession {
 public:
  // Notes that the consumer has been seen, and creates it if need be.
  ConsumerSession(Call& call, std::string_view key, std::string_view group,
                  std::string_view consumer);

  StreamView stream() const { return editor_.view(); }
  const StreamGroup& group() const { return group_.group(); }

  // Notes that the consumer has got something.
  void set_active() { group_.set_active(consumer_, call_.now_ms()); }
  void order_by_idleness() { group_.order_by_idleness(); }
  void deliver(StreamId id, int64_t delivered_ms, uint64_t deliveries);
  // For a pending entry that the stream no longer has.
  void forget(StreamId id);
  void move_to(GroupPosition position);
  // Logs a new consumer that no delivery has implied.
  void finish();

 private:
  Call& call_;
  KeyCell cell_;
  StreamEditor editor_;
  GroupEditor group_;
  std::string_view consumer_;
  bool is_unlogged_ = false;
};

}  // namespace cowbell
