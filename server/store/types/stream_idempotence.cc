#include "server/store/types/stream_idempotence.h"

#include <string>
#include <tuple>

namespace cowbell {

size_t StreamIdempotence::name_rank(std::string_view producer, std::string_view message) const {
  return by_name_.count_while([&](const Record& each) {
    return std::pair(each.producer(), each.message()) < std::pair(producer, message);
  });
}

size_t StreamIdempotence::age_rank(std::string_view producer, StreamId id,
                                   std::string_view message) const {
  return by_age_.count_while([&](const Record& each) {
    return std::tuple(each.producer(), each.id, each.message()) < std::tuple(producer, id, message);
  });
}

const StreamIdempotence::Record* StreamIdempotence::find_record(std::string_view producer,
                                                                std::string_view message) const {
  const size_t rank = name_rank(producer, message);
  if (rank == by_name_.size()) return nullptr;
  const Record& record = by_name_[rank];
  return record.producer() == producer && record.message() == message ? &record : nullptr;
}

bool StreamIdempotence::is_recent(const Record& record, int64_t now_ms) const {
  return now_ms < limits.seconds * 1000 || record.id.ms > uint64_t(now_ms - limits.seconds * 1000);
}

std::optional<StreamId> StreamIdempotence::find(std::string_view producer, std::string_view message,
                                                int64_t now_ms) const {
  const Record* record = find_record(producer, message);
  return record != nullptr && is_recent(*record, now_ms) ? std::optional(record->id) : std::nullopt;
}

void StreamIdempotence::erase(HeapAccount& account, Record record) {
  by_name_.erase(account, name_rank(record.producer(), record.message()));
  by_age_.erase(account, age_rank(record.producer(), record.id, record.message()));
  account.free(record.producer_block);
  account.free(record.message_block);
}

void StreamIdempotence::remember(HeapAccount& account, std::string_view producer,
                                 std::string_view message, StreamId id) {
  if (const Record* old = find_record(producer, message)) erase(account, *old);
  const size_t first = name_rank(producer, "");
  const size_t end =
      by_name_.count_while([&](const Record& each) { return each.producer() <= producer; });
  if (end > first && int64_t(end - first) >= limits.per_producer) erase(account, by_age_[first]);
  const Record record{counted_string::create(account, producer),
                      counted_string::create(account, message), id};
  by_name_.insert(account, name_rank(producer, message), record);
  by_age_.insert(account, age_rank(producer, id, message), record);
}

void StreamIdempotence::forget_some(HeapAccount& account, int64_t now_ms) {
  constexpr int kLooks = 4;
  for (int look = 0; look < kLooks && !by_age_.empty(); ++look) {
    if (next_looked_at_ >= by_age_.size()) next_looked_at_ = 0;
    if (is_recent(by_age_[next_looked_at_], now_ms)) {
      ++next_looked_at_;
    } else {
      erase(account, by_age_[next_looked_at_]);
    }
  }
}

void StreamIdempotence::forget_all(HeapAccount& account) {
  by_name_.for_each([&](const Record& record) {
    account.free(record.producer_block);
    account.free(record.message_block);
  });
  by_name_.clear(account);
  by_age_.clear(account);
}

void StreamIdempotence::copy_from(HeapAccount& account, const StreamIdempotence& other) {
  limits = other.limits;
  counters = other.counters;
  other.by_age_.for_each([&](const Record& record) {
    remember(account, record.producer(), record.message(), record.id);
  });
}

size_t StreamIdempotence::compact(HeapAccount& account, size_t rank) {
  if (rank >= by_name_.size()) return 0;
  Heap& heap = account.heap();
  by_name_.compact(heap, rank);
  by_age_.compact(heap, rank);
  const Record record = by_name_[rank];
  if (heap.should_move(record.producer_block) || heap.should_move(record.message_block))
    remember(account, std::string(record.producer()), std::string(record.message()), record.id);
  return rank + 1 < by_name_.size() ? rank + 1 : 0;
}

}  // namespace cowbell
