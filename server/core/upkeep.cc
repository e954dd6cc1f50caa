#include "server/core/upkeep.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/observers.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

Upkeep::Upkeep(const Clock& clock, const Settings& settings, Keyspace& keyspace,
               HugePages& huge_pages, Evictor& evictor, Expirer& expirer, const RoleStatus& role,
               const StreamStatus& stream_status, const ServerStats& stats, const Clients& clients,
               LatencyRecorder& latency)
    : clock_(clock),
      settings_(settings),
      keyspace_(keyspace),
      huge_pages_(huge_pages),
      evictor_(evictor),
      expirer_(expirer),
      role_(role),
      stream_status_(stream_status),
      stats_(stats),
      clients_(clients),
      latency_(latency),
      compactor_(keyspace) {}

template <typename Step>
Upkeep::Slice Upkeep::slice_of(Step step) {
  const int64_t start = clock_.monotonic_us();
  Slice slice{0, true};
  while (slice.unfinished && slice.spent_us < slice_us_) {
    slice.unfinished = step();
    slice.spent_us = clock_.monotonic_us() - start;
  }
  return slice;
}

bool Upkeep::run() {
  size_slices();
  count_overhead();
  const bool deleting = delete_some();
  const bool tidying = tidy_heap();
  return deleting || tidying;
}

void Upkeep::size_slices() {
  // More than it takes to expire the key that a command may have set.
  constexpr int64_t kUsPerCommand = 1;
  const uint64_t commands = stats_.commands_processed;
  const uint64_t this_turn = commands - std::min(std::exchange(commands_seen_, commands), commands);
  slice_us_ = std::max(int64_t(this_turn) * kUsPerCommand, kSliceUs);
}

void Upkeep::tick(int64_t hz) {
  huge_pages_.tick();
  expirer_.begin_tick(1'000'000 / hz);
  compactor_.begin_tick(1'000'000 / hz);
  expiring_ = compacting_ = releasing_ = true;
}

void Upkeep::count_overhead() {
  const ClientBudget& budget = settings_.network.maxmemory_clients;
  const bool clients_share_limit = budget.kind != ClientBudget::Kind::kAuto && budget.amount == 0;
  const size_t overhead =
      stream_status_.backlog_bytes + (clients_share_limit ? clients_.buffer_bytes() : 0);
  if (overhead != evictor_.overhead()) evictor_.set_overhead(overhead);
}

bool Upkeep::delete_some() {
  if (keyspace_.deletions_held()) return false;
  const bool is_replica = role_.is_replica;
  if (expiring_ && !is_replica) {
    const Slice slice = slice_of([this] { return expirer_.step(); });
    expirer_.charge(slice.spent_us);
    latency_.record("expire-cycle", slice.spent_us);
    expiring_ = slice.unfinished;
  }
  Evictor& evictor = evictor_;
  if (is_replica && settings_.replication.replica_ignore_maxmemory) {
    evictor.stand_down();
    return false;
  }
  if (evictor.has_work()) {
    const uint64_t busy_before_us = evictor.stats().busy_us;
    evictor.catch_up();
    latency_.record("eviction-cycle", int64_t(evictor.stats().busy_us - busy_before_us));
  }
  return (expiring_ && !is_replica) || (evictor.behind() && evictor.evictable_keys() != 0);
}

bool Upkeep::tidy_heap() {
  LazyFree& lazy_free = keyspace_.lazy_free();
  if (lazy_free.pending_objects() != 0 &&
      slice_of([&] { return lazy_free.collect_batch(); }).unfinished) {
    return true;
  }
  if (compacting_) {
    const Slice slice = slice_of([this] { return compactor_.step(); });
    compactor_.charge(slice.spent_us);
    compacting_ = slice.unfinished;
  } else if (releasing_) {
    releasing_ = huge_pages_.release_some();
  }
  return compacting_ || releasing_;
}

}  // namespace cowbell
