#include "server/core/upkeep.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/clients.h"
#include "server/core/dispatcher.h"
#include "server/core/hooks.h"
#include "server/core/server_state.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

Upkeep::Upkeep(Services& services) : services_(services), compactor_(services.keyspace) {}

template <typename Step>
Upkeep::Slice Upkeep::slice_of(Step step) {
  const int64_t start = services_.clock.monotonic_us();
  Slice slice{0, true};
  while (slice.unfinished && slice.spent_us < slice_us_) {
    slice.unfinished = step();
    slice.spent_us = services_.clock.monotonic_us() - start;
  }
  return slice;
}

int64_t Upkeep::run() {
  constexpr int64_t kLazyFreePollUs = 1000;
  services_.dispatcher.read_time();
  const int64_t now_us = services_.dispatcher.monotonic_us();
  const int64_t now_ms = services_.keyspace.now_ms();
  if (now_us >= next_tick_us_) {
    tick();
    next_tick_us_ = now_us + 1'000'000 / services_.state.hz;
  }
  size_slices();
  count_overhead();
  const bool deleting = delete_some();
  const bool tidying = tidy_heap();
  services_.blocking.serve_ready();
  services_.blocking.time_out(now_ms);
  if (deleting || tidying) return 0;

  int64_t wait_us = next_tick_us_ - now_us;
  if (services_.keyspace.lazy_free().pending_objects() != 0) {
    wait_us = std::min(wait_us, kLazyFreePollUs);
  }
  if (const std::optional<int64_t> deadline = services_.blocking.next_deadline_ms()) {
    wait_us = std::min(wait_us, (std::min(*deadline - now_ms, int64_t{1000}) + 1) * 1000);
  }
  return wait_us;
}

void Upkeep::size_slices() {
  // More than it takes to expire the key that a command may have set.
  constexpr int64_t kUsPerCommand = 1;
  const uint64_t commands = services_.stats.commands_processed;
  const uint64_t this_turn = commands - std::min(std::exchange(commands_seen_, commands), commands);
  slice_us_ = std::max(int64_t(this_turn) * kUsPerCommand, kSliceUs);
}

void Upkeep::tick() {
  constexpr int64_t kClientsPerHz = 200;
  constexpr int64_t kHighestHz = 500;
  const UpkeepSettings& settings = services_.settings.upkeep;
  int64_t hz = std::max<int64_t>(settings.hz, 1);
  while (settings.dynamic_hz && int64_t(services_.clients.size()) / hz > kClientsPerHz) hz *= 2;
  services_.state.hz = hz = std::min(hz, kHighestHz);

  services_.hooks.tick();
  services_.huge_pages.tick();
  services_.expirer.begin_tick(1'000'000 / hz);
  compactor_.begin_tick(1'000'000 / hz);
  expiring_ = compacting_ = releasing_ = true;
}

void Upkeep::count_overhead() {
  const ClientBudget& budget = services_.settings.network.maxmemory_clients;
  const bool clients_share_limit = budget.kind != ClientBudget::Kind::kAuto && budget.amount == 0;
  const size_t overhead =
      services_.state.backlog_bytes + (clients_share_limit ? services_.clients.buffer_bytes() : 0);
  if (overhead != services_.evictor.overhead()) services_.evictor.set_overhead(overhead);
}

bool Upkeep::delete_some() {
  if (services_.keyspace.deletions_held()) return false;
  const bool is_replica = services_.state.is_replica;
  if (expiring_ && !is_replica) {
    const Slice slice = slice_of([this] { return services_.expirer.step(); });
    services_.expirer.charge(slice.spent_us);
    services_.latency.record("expire-cycle", slice.spent_us);
    expiring_ = slice.unfinished;
  }
  Evictor& evictor = services_.evictor;
  if (is_replica && services_.settings.replication.replica_ignore_maxmemory) {
    evictor.stand_down();
    return false;
  }
  if (evictor.has_work()) {
    const uint64_t busy_before_us = evictor.stats().busy_us;
    evictor.catch_up();
    services_.latency.record("eviction-cycle", int64_t(evictor.stats().busy_us - busy_before_us));
  }
  return (expiring_ && !is_replica) || (evictor.behind() && evictor.evictable_keys() != 0);
}

bool Upkeep::tidy_heap() {
  LazyFree& lazy_free = services_.keyspace.lazy_free();
  if (lazy_free.pending_objects() != 0 &&
      slice_of([&] { return lazy_free.collect_batch(); }).unfinished) {
    return true;
  }
  if (compacting_) {
    const Slice slice = slice_of([this] { return compactor_.step(); });
    compactor_.charge(slice.spent_us);
    compacting_ = slice.unfinished;
  } else if (releasing_) {
    releasing_ = services_.huge_pages.release_some();
  }
  return compacting_ || releasing_;
}

}  // namespace cowbell
