#include "server/store/keyspace/evictor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/clock.h"
#include "server/store/keyspace/adaptive/adaptive_policy.h"

namespace cowbell {
namespace {

constexpr int kEvictionsPerClockReading = 16;

// Returns whether there was any debt to pay.
bool pay(size_t& debt, size_t bytes) {
  const bool owed = debt != 0;
  debt -= std::min(debt, bytes);
  return owed;
}

}  // namespace

size_t Evictor::excess_over(int64_t limit) const {
  return limit == 0 ? 0 : std::max<int64_t>(static_cast<int64_t>(counted_bytes()) - limit, 0);
}

void Evictor::set_overhead(size_t bytes) {
  const size_t excess_before = excess_over(known_limit_);
  overhead_ = bytes;
  overhead_debt_ += std::max(excess_over(known_limit_), excess_before) - excess_before;
}

void Evictor::note_limit() {
  const size_t excess_before = excess_over(known_limit_);
  known_limit_ = keyspace_.settings().maxmemory;
  const size_t excess = excess_over(known_limit_);
  limit_debt_ = std::min(limit_debt_ + std::max(excess, excess_before) - excess_before, excess);
  overhead_debt_ = std::min(overhead_debt_, excess - limit_debt_);
}

// Redis's scale: 500 µs at the default of 10, about two minutes at 99, and no limit at 100.
int64_t Evictor::time_budget_us() const {
  const int64_t tenacity = keyspace_.settings().maxmemory_eviction_tenacity;
  if (tenacity <= 10) return 50 * tenacity;
  return tenacity < 100 ? static_cast<int64_t>(500 * std::pow(1.15, tenacity - 10)) : INT64_MAX;
}

int64_t Evictor::over_limit_us() const {
  return over_limit_since_us_ ? clock_.monotonic_us() - *over_limit_since_us_ : 0;
}

void Evictor::end_spell_over_limit(int64_t now_us) {
  stats_.over_limit_us += now_us - over_limit_since_us_.value_or(now_us);
  over_limit_since_us_.reset();
}

void Evictor::stand_down() {
  behind_ = false;
  if (over_limit_since_us_) end_spell_over_limit(clock_.monotonic_us());
}

void Evictor::reset_stats() {
  stats_ = {};
  if (over_limit_since_us_) over_limit_since_us_ = clock_.monotonic_us();
}

bool Evictor::evict_down_to(size_t tolerated) {
  note_limit();
  const auto over = [&] { return excess_over(known_limit_) != 0 && counted_bytes() > tolerated; };
  if (behind_ && excess_over(known_limit_) != 0 && !over()) return evictable_keys() != 0;

  // Keys that expire while it is behind wait for active expiry. In a large table, following a
  // steady trickle of them would leave no time to evict.
  if (!behind_ || expired_before_ms_ > keyspace_.now_ms()) expired_before_ms_ = keyspace_.now_ms();
  const int64_t start = clock_.monotonic_us();
  bool possible = true;
  bool worked = false;
  for (int evicted = 1; over(); ++evicted) {
    const bool swept = delete_expired_keys();
    possible = swept || evict_one();
    if (!possible) break;
    worked = true;
    if ((swept || evicted % kEvictionsPerClockReading == 0) &&
        clock_.monotonic_us() - start > time_budget_us()) {
      break;
    }
  }
  const int64_t end = worked ? clock_.monotonic_us() : start;
  stats_.busy_us += end - start;
  ceiling_ = counted_bytes();

  const bool still_over = excess_over(known_limit_) != 0;
  behind_ = possible && still_over;
  if (!over_limit_since_us_) over_limit_since_us_ = start;
  if (!still_over) end_spell_over_limit(end);
  // Running out of time is no licence to grow when no key will ever be evicted.
  return possible && (!behind_ || evictable_keys() != 0);
}

bool Evictor::evict_one() {
  if (evictable_keys() == 0) return false;
  const KeyspaceSettings& settings = keyspace_.settings();
  if (settings.adapts()) {
    evict(least_worth());
  } else {
    evict(settings.evicts_at_random() ? any() : idlest());
  }
  return true;
}

// An expired key is already dead, so it goes before any live one. A replica leaves that to its
// primary.
bool Evictor::delete_expired_keys() {
  if (keyspace_.hides_expired_keys()) return false;
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    Database& database = keyspace_.database(number);
    if (database.table().earliest_expiry() < expired_before_ms_) {
      database.expire_some();
      return true;
    }
  }
  return false;
}

HashTable::Among Evictor::candidates() const {
  return keyspace_.settings().evicts_only_timed_keys() ? HashTable::Among::kTimed
                                                       : HashTable::Among::kAll;
}

size_t Evictor::evictable_keys() const {
  if (keyspace_.settings().maxmemory_policy == EvictionPolicy::kNoEviction) return 0;
  return candidates() == HashTable::Among::kAll ? keyspace_.size() : keyspace_.timed_size();
}

uint64_t Evictor::idleness(const Entry& entry) const {
  const KeyspaceSettings& settings = keyspace_.settings();
  if (settings.maxmemory_policy == EvictionPolicy::kVolatileTtl)
    return UINT64_MAX - entry.expires_at();
  return keyspace_.access().idleness(keyspace_.stamps().of(entry));
}

void Evictor::offer(const Entry& entry, int database) {
  const uint64_t score = idleness(entry);
  size_t rank = 0;
  while (rank < pooled_ && pool_[rank].idleness < score) ++rank;
  // Rotating keeps the strings' storage, so a steady state allocates nothing.
  if (pooled_ < kPoolSize) {
    std::rotate(&pool_[rank], &pool_[pooled_], &pool_[pooled_] + 1);
    ++pooled_;
  } else if (rank > 0) {
    std::rotate(pool_.begin(), pool_.begin() + 1, pool_.begin() + rank);
    --rank;
  } else {
    return;
  }
  pool_[rank].idleness = score;
  pool_[rank].database = database;
  pool_[rank].key = entry.key();
}

Evictor::Victim Evictor::idlest() {
  const KeyspaceSettings& settings = keyspace_.settings();
  if (std::exchange(pool_policy_, settings.maxmemory_policy) != settings.maxmemory_policy)
    pooled_ = 0;
  while (true) {
    for (int number = 0; number < keyspace_.database_count(); ++number) {
      keyspace_.database(number).table().sample(
          keyspace_.context().random, candidates(), settings.maxmemory_samples,
          [&](void* item) { offer(*static_cast<Entry*>(item), number); });
    }
    while (pooled_ > 0) {
      const Candidate& candidate = pool_[--pooled_];
      Database& database = keyspace_.database(candidate.database);
      Entry* entry = database.table().find(candidate.key);
      // Since it was pooled it may have gone, been used, or lost its expiry time.
      if (entry != nullptr && (entry->timed() || candidates() == HashTable::Among::kAll) &&
          idleness(*entry) >= candidate.idleness) {
        return {&database, entry};
      }
    }
  }
}

UseHistory Evictor::history_of(const Entry& entry) const {
  return keyspace_.access().history(keyspace_.stamps().of(entry));
}

void Evictor::sample_for_adaptive_policy(size_t wanted) {
  AdaptivePolicy& policy = keyspace_.access().adaptive();
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    const HashTable& table = keyspace_.database(number).table();
    const size_t keys = candidates() == HashTable::Among::kAll ? table.size() : table.timed_size();
    if (keys == 0) continue;
    // The table prefetches what it visits, so all are on their way before the first is read.
    sampled_.clear();
    table.sample(keyspace_.context().random, candidates(), wanted,
                 [this](void* item) { sampled_.push_back(static_cast<Entry*>(item)); });
    const float stands_for = float(keys) / float(sampled_.size());
    for (const Entry* entry : sampled_) {
      const UseHistory history = history_of(*entry);
      if (policy.sample(history, stands_for))
        policy.offer({table.hash(entry->key()), number, history});
    }
  }
}

Evictor::Victim Evictor::least_worth() {
  AdaptivePolicy& policy = keyspace_.access().adaptive();
  const bool any_key = candidates() == HashTable::Among::kAll;
  while (true) {
    if (const size_t wanted = policy.begin_choice(keyspace_.settings().maxmemory_samples))
      sample_for_adaptive_policy(wanted);
    while (const auto candidate = policy.take_candidate()) {
      Database& database = keyspace_.database(candidate->database);
      const HashTable& table = database.table();
      // Since it became a candidate it may have gone, been used, or lost its expiry.
      void* item = table.find(candidate->hash, [&](const void* found) {
        const Entry& entry = *static_cast<const Entry*>(found);
        return history_of(entry) == candidate->history && (any_key || entry.timed()) &&
               table.hash(entry.key()) == candidate->hash;
      });
      if (item == nullptr) continue;
      policy.evicted(*candidate);
      if (const AdaptivePolicy::Candidate* next = policy.prefetch_next())
        keyspace_.database(next->database).table().prefetch_bucket(next->hash);
      return {&database, static_cast<Entry*>(item)};
    }
  }
}

Evictor::Victim Evictor::any() {
  while (true) {
    next_database_ = (next_database_ + 1) % keyspace_.database_count();
    Database& database = keyspace_.database(next_database_);
    if (void* item = database.table().pick(keyspace_.context().random, candidates())) {
      return {&database, static_cast<Entry*>(item)};
    }
  }
}

void Evictor::evict(Victim victim) {
  const int64_t idle = keyspace_.access().idle_seconds(keyspace_.stamps().of(*victim.entry));
  const auto& bounds = EvictionStats::kIdleBounds;
  ++stats_.by_idle_time[std::lower_bound(bounds.begin(), bounds.end(), idle) - bounds.begin()];
  stats_.idle_seconds += idle;
  if (victim_listener_) victim_listener_(*victim.entry);

  const Freeing freeing{keyspace_.settings().lazyfree_lazy_eviction};
  if (KeyspaceObserver* observer = keyspace_.observer()) {
    observer->on_dropped(victim.database->number(), victim.entry->key(),
                         KeyspaceObserver::Reason::kEvicted, freeing);
  }
  const size_t before = counted_bytes();
  victim.database->erase(*victim.entry, freeing);
  const size_t freed = before - counted_bytes();

  EvictionCause cause = EvictionCause::kNewData;
  if (pay(limit_debt_, freed)) {
    cause = EvictionCause::kLoweredLimit;
  } else if (pay(overhead_debt_, freed)) {
    cause = EvictionCause::kOverhead;
  }
  ++stats_.by_cause[static_cast<size_t>(cause)];
  stats_.bytes += freed;
}

}  // namespace cowbell
