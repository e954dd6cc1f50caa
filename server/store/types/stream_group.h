#pragma once

// A stream's consumer group, and the entries that it has delivered but not had acknowledged.

#include <optional>
#include <string_view>

#include "server/store/types/counted_string.h"
#include "server/store/types/ranked_tree.h"
#include "server/store/types/stream_id.h"

namespace cowbell {

struct PendingEntry {
  StreamId id;
  // Not negative, but for a released entry: that has its place in the order of release, and so
  // counts as idle for longer than any other.
  int64_t delivered_ms;
  uint64_t deliveries;
  const char* consumer_name;  // The consumer's own block, or its former one. Null once released.

  bool is_released() const { return consumer_name == nullptr; }
  std::string_view consumer() const {
    return is_released() ? "" : counted_string::read(consumer_name);
  }
};

struct IdleEntry {
  int64_t delivered_ms;
  StreamId id;
};

struct StreamConsumer {
  char* name_block;
  int64_t seen_ms;
  RankedTree<StreamId> pending;
  // When compaction moves the name, its former block stays until the pending entries from
  // `stale_from` on have been pointed at the new one.
  char* former_name_block = nullptr;
  StreamId stale_from{};
  int64_t active_ms = -1;  // When it was last given an entry, if ever.

  std::string_view name() const { return counted_string::read(name_block); }
  void destroy(HeapAccount& account) const;
};

struct GroupPosition {
  static constexpr int64_t kUnknown = -1;

  StreamId last_delivered;
  // How many entries the stream had ever had, up to that one.
  int64_t entries_read = kUnknown;
};

// Pointers that it returns are null for what is missing, and last until the group changes.
struct StreamGroup {
  char* name_block;
  GroupPosition position;
  RankedTree<PendingEntry> pending;      // By ID.
  RankedTree<StreamConsumer> consumers;  // By name.
  // Every pending entry, the idlest first; or none, until a command needs this order.
  RankedTree<IdleEntry> by_idleness;

  std::string_view name() const { return counted_string::read(name_block); }
  const PendingEntry* find_pending(StreamId id) const;
  const StreamConsumer* find_consumer(std::string_view name) const;
  // How many pending entries XNACK has left without a consumer. They lead `by_idleness`.
  size_t released_count() const;
  // From `first` on, for as long as `visit` returns true; only that consumer's, unless it is null.
  void walk_pending(StreamId first, const StreamConsumer* consumer,
                    FunctionRef<bool(const PendingEntry&)> visit) const;

  // One step of a compaction of a consumer's name. False once there is no more to do.
  bool move_name_of(HeapAccount& account, StreamConsumer& consumer);
  StreamGroup clone(HeapAccount& account) const;
  void destroy(HeapAccount& account) const;
};

// How many items of a tree that is ordered by name come before this one.
template <typename Named>
size_t rank_by_name(const RankedTree<Named>& tree, std::string_view name) {
  return tree.count_while([name](const Named& item) { return item.name() < name; });
}

template <typename Named>
const Named* find_by_name(const RankedTree<Named>& tree, std::string_view name) {
  const size_t rank = rank_by_name(tree, name);
  return rank < tree.size() && tree[rank].name() == name ? &tree[rank] : nullptr;
}

// Valid until a group is added to the stream or erased. One group must not have two at once.
class GroupEditor {
 public:
  GroupEditor(HeapAccount& account, RankedTree<StreamGroup>& groups, size_t rank)
      : account_(account), groups_(groups), rank_(rank), group_(groups[rank]) {}

  const StreamGroup& group() const { return group_; }
  void set_position(GroupPosition position);
  // Creates the consumer if need be, and then returns true.
  bool see_consumer(std::string_view name, int64_t seen_ms);
  // Requires that it exists.
  void set_active(std::string_view name, int64_t active_ms);
  // Returns how many pending entries went with it.
  std::optional<size_t> erase_consumer(std::string_view name);
  // Makes an entry pending for a consumer that exists, and for no other. True if it was for none.
  bool assign(StreamId id, std::string_view consumer, int64_t delivered_ms, uint64_t deliveries);
  bool acknowledge(StreamId id);
  // Makes an entry pending for no consumer.
  void release(StreamId id, uint64_t deliveries);
  // Fills `by_idleness`, which is then kept up until no entry is pending.
  void order_by_idleness();

 private:
  void withdraw(const PendingEntry& entry);
  void put_pending(const PendingEntry& entry, bool ordered);
  void erase_pending(StreamId id);
  void store() { groups_.replace(account_, rank_, group_); }

  HeapAccount& account_;
  RankedTree<StreamGroup>& groups_;
  size_t rank_;
  StreamGroup group_;
};

}  // namespace cowbell
