#include "server/store/types/stream.h"

#include <algorithm>
#include <utility>

#include "server/store/types/encoding_limits.h"

namespace cowbell {

class Stream final : public Boxed {
 public:
  explicit Stream(Heap& heap) : Boxed(heap) {}
  ~Stream() override {
    blocks.for_each([&](const StreamBlock& block) { account().free(block.bytes); });
    blocks.clear(account());
    groups.for_each([&](const StreamGroup& group) { group.destroy(account()); });
    groups.clear(account());
    idempotence.forget_all(account());
  }

  static Stream& in(ValueCell& cell) {
    if (cell.value().boxed == nullptr) {
      cell.assign(Value::of(Type::kStream, create<Stream>(cell.context().heap)));
    }
    return static_cast<Stream&>(*cell.writable_boxed());
  }

  // The first block with a live entry at or after `id`.
  size_t block_rank(StreamId id) const {
    return blocks.count_while([id](const StreamBlock& block) { return block.last_live < id; });
  }

  std::string_view encoding_name() const override { return "stream"; }
  size_t free_effort() const override { return blocks.size() + bytes() / 4096; }

  Boxed* clone() const override {
    auto* copy = create<Stream>(heap());
    HeapAccount& account = copy->account();
    blocks.for_each([&](const StreamBlock& block) {
      copy->blocks.push_back(account, StreamBlock::copy_of(account, block.base, block.last_live,
                                                           block.listpack().bytes()));
    });
    groups.for_each(
        [&](const StreamGroup& group) { copy->groups.push_back(account, group.clone(account)); });
    copy->idempotence.copy_from(account, idempotence);
    copy->size = size;
    copy->first_id = first_id;
    copy->history = history;
    return copy;
  }

  // The place is too deep for a cursor, so it is kept here.
  uint64_t compact(uint64_t cursor) override {
    if (cursor == 0) compacting_ = {};
    if (!compacting_.past_records) {
      compacting_.rank = idempotence.compact(account(), compacting_.rank);
      compacting_.past_records = compacting_.rank == 0;
      if (!compacting_.past_records) return 1;
    }
    if (!compacting_.past_blocks) {
      compacting_.rank =
          blocks.compact(heap(), compacting_.rank, [&](StreamBlock& block) { move(block.bytes); });
      compacting_.past_blocks = compacting_.rank == 0;
    } else if (compacting_.group < groups.size()) {
      compact_one(groups, compacting_.group, [&](StreamGroup& group) { compact_group(group); });
    }
    return compacting_.past_blocks && compacting_.group >= groups.size() ? 0 : 1;
  }

  RankedTree<StreamBlock> blocks;
  RankedTree<StreamGroup> groups;
  StreamIdempotence idempotence;
  size_t size = 0;
  StreamId first_id;
  StreamHistory history;

 private:
  struct Compacting {
    size_t rank = 0;
    uint32_t group = 0;
    uint32_t consumer = 0;
    bool past_blocks = false;
    bool past_records = false;
    bool past_pending = false;
  };

  void move(char*& block) { heap().relocate(block); }

  template <typename Item, typename Step>
  void compact_one(RankedTree<Item>& tree, size_t rank, Step step) {
    tree.compact(heap(), rank);
    Item item = tree[rank];
    step(item);
    tree.replace(account(), rank, item);
  }

  void compact_group(StreamGroup& group) {
    if (compacting_.consumer < group.consumers.size()) {
      compact_one(group.consumers, compacting_.consumer, [&](StreamConsumer& consumer) {
        if (group.move_name_of(account(), consumer)) return;
        compacting_.rank = consumer.pending.compact(heap(), compacting_.rank);
        if (compacting_.rank == 0) ++compacting_.consumer;
      });
      return;
    }
    move(group.name_block);
    if (!compacting_.past_pending) {
      compacting_.rank = group.pending.compact(heap(), compacting_.rank);
      compacting_.past_pending = compacting_.rank == 0;
      if (!compacting_.past_pending) return;
    }
    compacting_.rank = group.by_idleness.compact(heap(), compacting_.rank);
    if (compacting_.rank == 0) compacting_ = {0, compacting_.group + 1, 0, true, true};
  }

  Compacting compacting_;
};

StreamView::StreamView(const Value& value) : stream_(static_cast<const Stream&>(*value.boxed)) {}

size_t StreamView::size() const { return stream_.size; }
StreamId StreamView::first_id() const { return stream_.first_id; }
const StreamHistory& StreamView::history() const { return stream_.history; }
const RankedTree<StreamBlock>& StreamView::blocks() const { return stream_.blocks; }
const RankedTree<StreamGroup>& StreamView::groups() const { return stream_.groups; }
const StreamIdempotence& StreamView::idempotence() const { return stream_.idempotence; }

void StreamView::walk(StreamId first, StreamId last, Direction direction,
                      StreamBlock::Visitor visit) const {
  const bool forward = direction == Direction::kForward;
  const size_t rank =
      forward ? stream_.block_rank(first) : std::min(stream_.block_rank(last), blocks().size() - 1);
  blocks().walk(rank, direction, [&](const StreamBlock& block) {
    return block.walk(direction, [&](const StreamEntry& entry) {
      if (entry.id < first) return forward;
      if (entry.id > last) return !forward;
      return visit(entry);
    });
  });
}

std::optional<StreamEntry> StreamView::find(StreamId id) const {
  std::optional<StreamEntry> found;
  walk(id, id, Direction::kForward, [&](const StreamEntry& entry) {
    found = entry;
    return false;
  });
  return found;
}

bool StreamView::has_gaps_from(StreamId id) const {
  const StreamId deleted = history().max_deleted_id;
  return size() != 0 && deleted != StreamId() && deleted >= id;
}

int64_t StreamView::entries_added_up_to(StreamId id) const {
  const auto added = static_cast<int64_t>(history().entries_added);
  const StreamId deleted = history().max_deleted_id;
  if (added == 0 || (size() == 0 && id <= history().last_id)) return added;
  if (id != StreamId() && id < deleted) return GroupPosition::kUnknown;
  if (id == history().last_id) return added;
  const bool is_unbroken = deleted == StreamId() || deleted < first_id();
  if (id > history().last_id || !is_unbroken || id > first_id()) return GroupPosition::kUnknown;
  return static_cast<int64_t>(history().entries_added - size() + (id == first_id() ? 1 : 0));
}

GroupPosition StreamView::advanced(GroupPosition position, StreamId next) const {
  if (position.entries_read != GroupPosition::kUnknown && position.last_delivered >= first_id() &&
      !has_gaps_from(position.last_delivered)) {
    return {next, static_cast<int64_t>(static_cast<uint64_t>(position.entries_read) + 1)};
  }
  return {next, history().entries_added == 0 ? position.entries_read : entries_added_up_to(next)};
}

std::optional<int64_t> StreamView::lag(GroupPosition position) const {
  if (history().entries_added == 0 || size() == 0) return 0;
  if (std::max(position.last_delivered, history().max_deleted_id) < first_id()) return size();
  int64_t read = position.entries_read;
  if (read == GroupPosition::kUnknown || has_gaps_from(position.last_delivered)) {
    read = entries_added_up_to(position.last_delivered);
  }
  if (read == GroupPosition::kUnknown) return std::nullopt;
  return static_cast<int64_t>(history().entries_added - read);
}

StreamEditor::StreamEditor(ValueCell& cell)
    : limits_(cell.context().limits), stream_(Stream::in(cell)) {}

StreamView StreamEditor::view() const { return StreamView(Value::of(Type::kStream, &stream_)); }

void StreamEditor::append(StreamId id, Arguments fields) {
  const auto takes_more = [&](const StreamBlock& block) {
    // Setting the last ID back can lead here, and an RDB file needs the bases in order.
    if (id <= block.base) return true;
    size_t bytes = block.listpack().bytes().size();
    for (const std::string_view word : fields) bytes += word.size();
    const auto most_bytes = static_cast<size_t>(limits_.stream_node_max_bytes);
    const auto most_entries = static_cast<size_t>(limits_.stream_node_max_entries);
    return bytes < Listpack::kMaxBytes && (most_bytes == 0 || bytes < most_bytes) &&
           (most_entries == 0 || block.live() + block.deleted() < most_entries);
  };
  RankedTree<StreamBlock>& blocks = stream_.blocks;
  if (!blocks.empty() && takes_more(blocks.back())) {
    StreamBlock block = blocks.back();
    block.append(stream_.account(), id, fields);
    blocks.replace(stream_.account(), blocks.size() - 1, block);
  } else {
    blocks.push_back(stream_.account(), StreamBlock::create(stream_.account(), id, fields));
  }
  if (stream_.size++ == 0) stream_.first_id = id;
  stream_.history.last_id = id;
  ++stream_.history.entries_added;
}

bool StreamEditor::append_block(StreamId base, std::string_view listpack) {
  if (!StreamBlock::is_valid(listpack)) return false;
  RankedTree<StreamBlock>& blocks = stream_.blocks;
  if (!blocks.empty() && base <= blocks.back().base) return false;
  const StreamBlock block{base, base, const_cast<char*>(listpack.data())};
  StreamId last = blocks.empty() ? StreamId() : blocks.back().last_live;
  if (!block.walk(Direction::kForward, [&](const StreamEntry& entry) {
        return std::exchange(last, entry.id) < entry.id;
      })) {
    return false;
  }
  if (block.live() == 0) return true;
  blocks.push_back(stream_.account(),
                   StreamBlock::copy_of(stream_.account(), base, last, listpack));
  stream_.size += block.live();
  if (blocks.size() == 1) find_first_id();
  return true;
}

void StreamEditor::find_first_id() {
  stream_.first_id = {};
  view().walk({}, StreamId::max(), Direction::kForward, [&](const StreamEntry& entry) {
    stream_.first_id = entry.id;
    return false;
  });
}

size_t StreamEditor::erase_in_block(size_t rank, StreamId first, StreamId last, size_t most) {
  StreamBlock block = stream_.blocks[rank];
  size_t erased = block.live();
  const bool takes_all = first == StreamId() && last >= block.last_live && most >= erased;
  if (!takes_all) erased = block.erase(stream_.account(), first, last, most);
  if (takes_all || block.live() == 0) {
    stream_.account().free(block.bytes);
    stream_.blocks.erase(stream_.account(), rank);
  } else {
    stream_.blocks.replace(stream_.account(), rank, block);
  }
  stream_.size -= erased;
  return erased;
}

bool StreamEditor::erase(StreamId id) {
  if (!view().find(id)) return false;
  trim_one(id);
  stream_.history.max_deleted_id = std::max(stream_.history.max_deleted_id, id);
  return true;
}

void StreamEditor::trim_one(StreamId id) {
  erase_in_block(stream_.block_rank(id), id, id, 1);
  if (id == stream_.first_id) find_first_id();
}

StreamIdempotence& StreamEditor::idempotence() { return stream_.idempotence; }
HeapAccount& StreamEditor::account() { return stream_.account(); }

size_t StreamEditor::trim(const StreamTrim& trim) {
  if (trim.min_id && *trim.min_id <= stream_.first_id) return 0;
  const StreamId last =
      trim.min_id ? trim.min_id->previous().value_or(StreamId()) : StreamId::max();
  size_t erased = 0;
  for (bool whole = true; whole && stream_.size > trim.max_size;) {
    const StreamBlock& block = stream_.blocks[0];
    const size_t excess = stream_.size - trim.max_size;
    whole = block.live() <= excess &&
            (trim.whole_blocks_only ? block.final_id() : block.last_live) <= last;
    if (erased + block.live() > trim.most || (!whole && trim.whole_blocks_only)) break;
    erased += erase_in_block(0, {}, last, excess);
  }
  if (erased != 0) find_first_id();
  return erased;
}

void StreamEditor::set_history(const StreamHistory& history) { stream_.history = history; }

bool StreamEditor::add_group(std::string_view name, GroupPosition position) {
  if (find_by_name(stream_.groups, name) != nullptr) return false;
  stream_.groups.insert(stream_.account(), rank_by_name(stream_.groups, name),
                        {counted_string::create(stream_.account(), name), position});
  return true;
}

bool StreamEditor::erase_group(std::string_view name) {
  if (find_by_name(stream_.groups, name) == nullptr) return false;
  const size_t rank = rank_by_name(stream_.groups, name);
  stream_.groups[rank].destroy(stream_.account());
  stream_.groups.erase(stream_.account(), rank);
  return true;
}

std::optional<GroupEditor> StreamEditor::edit_group(std::string_view name) {
  if (find_by_name(stream_.groups, name) == nullptr) return std::nullopt;
  return GroupEditor(stream_.account(), stream_.groups, rank_by_name(stream_.groups, name));
}

}  // namespace cowbell
