#include "server/store/types/stream_group.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

namespace cowbell {
namespace {

size_t pending_rank(const StreamGroup& group, StreamId id) {
  return group.pending.count_while([id](const PendingEntry& entry) { return entry.id < id; });
}

size_t pending_rank(const StreamConsumer& consumer, StreamId id) {
  return consumer.pending.count_while([id](StreamId pending) { return pending < id; });
}

bool is_idler(const IdleEntry& left, const IdleEntry& right) {
  return std::tie(left.delivered_ms, left.id) < std::tie(right.delivered_ms, right.id);
}

size_t idle_rank(const StreamGroup& group, const PendingEntry& entry) {
  return group.by_idleness.count_while([&](const IdleEntry& other) {
    return is_idler(other, {entry.delivered_ms, entry.id});
  });
}

}  // namespace

size_t StreamGroup::released_count() const {
  return by_idleness.count_while([](const IdleEntry& entry) { return entry.delivered_ms < 0; });
}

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
    twin.active_ms = consumer.active_ms;
    consumer.pending.for_each([&](StreamId id) { twin.pending.push_back(account, id); });
    copy.consumers.push_back(account, twin);
  });
  pending.for_each([&](PendingEntry entry) {
    if (!entry.is_released())
      entry.consumer_name = copy.find_consumer(entry.consumer())->name_block;
    copy.pending.push_back(account, entry);
  });
  by_idleness.for_each([&](const IdleEntry& entry) { copy.by_idleness.push_back(account, entry); });
  return copy;
}

void StreamGroup::destroy(HeapAccount& account) const {
  // Clearing copies leaves the original's page unwritten.
  StreamGroup doomed = *this;
  consumers.for_each([&](const StreamConsumer& consumer) { consumer.destroy(account); });
  doomed.consumers.clear(account);
  doomed.pending.clear(account);
  doomed.by_idleness.clear(account);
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

void GroupEditor::set_active(std::string_view name, int64_t active_ms) {
  const size_t rank = rank_by_name(group_.consumers, name);
  StreamConsumer consumer = group_.consumers[rank];
  consumer.active_ms = active_ms;
  group_.consumers.replace(account_, rank, consumer);
  store();
}

std::optional<size_t> GroupEditor::erase_consumer(std::string_view name) {
  if (group_.find_consumer(name) == nullptr) return std::nullopt;
  const size_t rank = rank_by_name(group_.consumers, name);
  StreamConsumer consumer = group_.consumers[rank];
  const size_t pending = consumer.pending.size();
  consumer.pending.for_each([&](StreamId id) { erase_pending(id); });
  group_.consumers.erase(account_, rank);
  consumer.destroy(account_);
  store();
  return pending;
}

void GroupEditor::withdraw(const PendingEntry& entry) {
  if (entry.is_released()) return;
  const size_t rank = rank_by_name(group_.consumers, entry.consumer());
  StreamConsumer owner = group_.consumers[rank];
  owner.pending.erase(account_, pending_rank(owner, entry.id));
  group_.consumers.replace(account_, rank, owner);
}

void GroupEditor::put_pending(const PendingEntry& entry, bool ordered) {
  const size_t rank = pending_rank(group_, entry.id);
  if (rank == group_.pending.size() || group_.pending[rank].id != entry.id) {
    group_.pending.insert(account_, rank, entry);
  } else {
    if (ordered) group_.by_idleness.erase(account_, idle_rank(group_, group_.pending[rank]));
    group_.pending.replace(account_, rank, entry);
  }
  if (ordered)
    group_.by_idleness.insert(account_, idle_rank(group_, entry), {entry.delivered_ms, entry.id});
  store();
}

void GroupEditor::erase_pending(StreamId id) {
  const size_t rank = pending_rank(group_, id);
  if (!group_.by_idleness.empty())
    group_.by_idleness.erase(account_, idle_rank(group_, group_.pending[rank]));
  group_.pending.erase(account_, rank);
}

bool GroupEditor::assign(StreamId id, std::string_view consumer, int64_t delivered_ms,
                         uint64_t deliveries) {
  const size_t owner_rank = rank_by_name(group_.consumers, consumer);
  StreamConsumer owner = group_.consumers[owner_rank];
  const PendingEntry* old = group_.find_pending(id);
  const bool is_new = old == nullptr;
  if (is_new || old->is_released() || old->consumer() != consumer) {
    if (!is_new) withdraw(*old);
    owner.pending.insert(account_, pending_rank(owner, id), id);
    group_.consumers.replace(account_, owner_rank, owner);
  }
  put_pending({id, std::max<int64_t>(delivered_ms, 0), deliveries, owner.name_block},
              !group_.by_idleness.empty());
  return is_new;
}

bool GroupEditor::acknowledge(StreamId id) {
  const PendingEntry* entry = group_.find_pending(id);
  if (entry == nullptr) return false;
  withdraw(*entry);
  erase_pending(id);
  store();
  return true;
}

void GroupEditor::release(StreamId id, uint64_t deliveries) {
  order_by_idleness();
  if (const PendingEntry* old = group_.find_pending(id)) withdraw(*old);
  const size_t ahead = group_.released_count();
  const int64_t place = ahead == 0 ? INT64_MIN : group_.by_idleness[ahead - 1].delivered_ms + 1;
  put_pending({id, place, deliveries, nullptr}, true);
}

void GroupEditor::order_by_idleness() {
  if (!group_.by_idleness.empty()) return;
  std::vector<IdleEntry> entries;
  group_.pending.for_each([&](const PendingEntry& each) {
    entries.push_back({each.delivered_ms, each.id});
  });
  std::sort(entries.begin(), entries.end(), is_idler);
  for (const IdleEntry& entry : entries) group_.by_idleness.push_back(account_, entry);
  store();
}

}  // namespace cowbell
