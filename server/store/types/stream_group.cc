#include "server/store/types/stream_group.h"

#include <algorithm>
#include <utility>

namespace cowbell {
namespace {

size_t pending_rank(const StreamGroup& group, StreamId id) {
  return group.pending.count_while([id](const PendingEntry& entry) { return entry.id < id; });
}

size_t pending_rank(const StreamConsumer& consumer, StreamId id) {
  return consumer.pending.count_while([id](StreamId pending) { return pending < id; });
}

}  // namespace

void StreamConsumer::destroy(HeapAccount& account) const {
  // Clearing a copy leaves the original's page unwritten.
  RankedTree<StreamId>(pending).clear(account);
  account.free(name_block);
  if (former_name_block != nullptr) account.free(former_name_block);
}

const PendingEntry* StreamGroup::find_pending(StreamId id) const {
  const size_t rank = pending_rank(*this, id);
  return rank < pending.size() && pending[rank].id == id ? &pending[rank] : nullptr;
}

const StreamConsumer* StreamGroup::find_consumer(std::string_view name) const {
  return find_by_name(consumers, name);
}

void StreamGroup::walk_pending(StreamId first, const StreamConsumer* consumer,
                               FunctionRef<bool(const PendingEntry&)> visit) const {
  if (consumer == nullptr)
    return pending.walk(pending_rank(*this, first), Direction::kForward, visit);
  consumer->pending.walk(pending_rank(*consumer, first), Direction::kForward,
                         [&](StreamId id) { return visit(*find_pending(id)); });
}

bool StreamGroup::move_name_of(HeapAccount& account, StreamConsumer& consumer) {
  constexpr size_t kEntriesPerStep = 128;
  if (consumer.former_name_block == nullptr) {
    if (!account.heap().should_move(consumer.name_block)) return false;
    consumer.former_name_block = consumer.name_block;
    consumer.name_block = counted_string::create(account, consumer.name());
    consumer.stale_from = {};
  }
  size_t next = pending_rank(consumer, consumer.stale_from);
  for (const size_t end = std::min(next + kEntriesPerStep, consumer.pending.size()); next < end;
       ++next) {
    const size_t rank = pending_rank(*this, consumer.pending[next]);
    PendingEntry entry = pending[rank];
    entry.consumer_name = consumer.name_block;
    pending.replace(account, rank, entry);
  }
  if (next < consumer.pending.size()) {
    consumer.stale_from = consumer.pending[next];
    return true;
  }
  account.free(std::exchange(consumer.former_name_block, nullptr));
  return false;
}

StreamGroup StreamGroup::clone(HeapAccount& account) const {
  StreamGroup copy{counted_string::create(account, name()), position};
  consumers.for_each([&](const StreamConsumer& consumer) {
    StreamConsumer twin{counted_string::create(account, consumer.name()), consumer.seen_ms};
    consumer.pending.for_each([&](StreamId id) { twin.pending.push_back(account, id); });
    copy.consumers.push_back(account, twin);
  });
  pending.for_each([&](PendingEntry entry) {
    entry.consumer_name = copy.find_consumer(entry.consumer())->name_block;
    copy.pending.push_back(account, entry);
  });
  return copy;
}

void StreamGroup::destroy(HeapAccount& account) const {
  // Clearing copies leaves the original's page unwritten.
  StreamGroup doomed = *this;
  consumers.for_each([&](const StreamConsumer& consumer) { consumer.destroy(account); });
  doomed.consumers.clear(account);
  doomed.pending.clear(account);
  account.free(name_block);
}

void GroupEditor::set_position(GroupPosition position) {
  group_.position = position;
  store();
}

bool GroupEditor::see_consumer(std::string_view name, int64_t seen_ms) {
  RankedTree<StreamConsumer>& consumers = group_.consumers;
  const size_t rank = rank_by_name(consumers, name);
  const bool is_new = rank == consumers.size() || consumers[rank].name() != name;
  if (is_new) {
    consumers.insert(account_, rank, {counted_string::create(account_, name), seen_ms});
  } else {
    StreamConsumer consumer = consumers[rank];
    consumer.seen_ms = seen_ms;
    consumers.replace(account_, rank, consumer);
  }
  store();
  return is_new;
}

std::optional<size_t> GroupEditor::erase_consumer(std::string_view name) {
  if (group_.find_consumer(name) == nullptr) return std::nullopt;
  const size_t rank = rank_by_name(group_.consumers, name);
  StreamConsumer consumer = group_.consumers[rank];
  const size_t pending = consumer.pending.size();
  consumer.pending.for_each(
      [&](StreamId id) { group_.pending.erase(account_, pending_rank(group_, id)); });
  group_.consumers.erase(account_, rank);
  consumer.destroy(account_);
  store();
  return pending;
}

void GroupEditor::withdraw(const PendingEntry& entry) {
  const size_t rank = rank_by_name(group_.consumers, entry.consumer());
  StreamConsumer owner = group_.consumers[rank];
  owner.pending.erase(account_, pending_rank(owner, entry.id));
  group_.consumers.replace(account_, rank, owner);
}

bool GroupEditor::assign(StreamId id, std::string_view consumer, int64_t delivered_ms,
                         uint64_t deliveries) {
  const size_t owner_rank = rank_by_name(group_.consumers, consumer);
  StreamConsumer owner = group_.consumers[owner_rank];
  const size_t rank = pending_rank(group_, id);
  const bool is_new = rank == group_.pending.size() || group_.pending[rank].id != id;
  if (is_new || group_.pending[rank].consumer() != consumer) {
    if (!is_new) withdraw(group_.pending[rank]);
    owner.pending.insert(account_, pending_rank(owner, id), id);
    group_.consumers.replace(account_, owner_rank, owner);
  }
  const PendingEntry entry{id, delivered_ms, deliveries, owner.name_block};
  if (is_new) {
    group_.pending.insert(account_, rank, entry);
  } else {
    group_.pending.replace(account_, rank, entry);
  }
  store();
  return is_new;
}

bool GroupEditor::acknowledge(StreamId id) {
  const size_t rank = pending_rank(group_, id);
  if (rank == group_.pending.size() || group_.pending[rank].id != id) return false;
  withdraw(group_.pending[rank]);
  group_.pending.erase(account_, rank);
  store();
  return true;
}

}  // namespace cowbell
