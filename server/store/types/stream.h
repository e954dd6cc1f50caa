#pragma once

// A stream is always boxed: a tree of blocks of entries, and a tree of consumer groups. Unlike the
// other collections it may be empty.

#include "server/store/types/stream_block.h"
#include "server/store/types/stream_group.h"
#include "server/store/types/stream_idempotence.h"
#include "server/store/types/value.h"

namespace cowbell {

class Stream;

// What a stream remembers of entries that it may no longer have.
struct StreamHistory {
  StreamId last_id;
  StreamId max_deleted_id;
  uint64_t entries_added = 0;
};

// The oldest entries go, while there are more than `max_size` and they are before `min_id`.
struct StreamTrim {
  size_t max_size = 0;
  std::optional<StreamId> min_id;
  bool whole_blocks_only = false;
  size_t most = SIZE_MAX;  // A block that would pass this is left.
};

// Of a stream that exists. Valid until it changes. It writes nothing, so a forked child may use it.
class StreamView {
 public:
  explicit StreamView(const Value& value);

  size_t size() const;
  // 0-0 if there is no entry.
  StreamId first_id() const;
  const StreamHistory& history() const;
  // Visits the entries from `first` up to and with `last`, for as long as `visit` returns true.
  void walk(StreamId first, StreamId last, Direction direction, StreamBlock::Visitor visit) const;
  std::optional<StreamEntry> find(StreamId id) const;

  // In order. None is without a live entry.
  const RankedTree<StreamBlock>& blocks() const;
  // By name.
  const RankedTree<StreamGroup>& groups() const;
  const StreamIdempotence& idempotence() const;

  // How many entries the stream had ever had up to `id`, or GroupPosition::kUnknown.
  int64_t entries_added_up_to(StreamId id) const;
  // Where a group stands once it has been given the entry that follows its position.
  GroupPosition advanced(GroupPosition position, StreamId next) const;
  // How many entries a group has yet to be given, unless deletions hide that.
  std::optional<int64_t> lag(GroupPosition position) const;

 private:
  bool has_gaps_from(StreamId id) const;

  const Stream& stream_;
};

class StreamEditor {
 public:
  // Gives an empty cell an empty stream.
  explicit StreamEditor(ValueCell& cell);

  StreamView view() const;
  // Requires an ID after the last, and names and values in turn that fit a listpack.
  void append(StreamId id, Arguments fields);
  // Adds an untrusted block at the end, and leaves the history alone. False if it is malformed or
  // out of order.
  bool append_block(StreamId base, std::string_view listpack);
  bool erase(StreamId id);
  // As a trim does it, which leaves no mark in the history. Requires that there is such an entry.
  void trim_one(StreamId id);
  size_t trim(const StreamTrim& trim);
  // Requires a last ID that is not before any entry's.
  void set_history(const StreamHistory& history);

  // False if there is one of that name.
  bool add_group(std::string_view name, GroupPosition position);
  bool erase_group(std::string_view name);
  std::optional<GroupEditor> edit_group(std::string_view name);
  StreamIdempotence& idempotence();
  HeapAccount& account();

 private:
  size_t erase_in_block(size_t rank, StreamId first, StreamId last, size_t most);
  void find_first_id();

  const EncodingLimits& limits_;
  Stream& stream_;
};

}  // namespace cowbell
