#include "server/features/info/keyspace_info.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

namespace {

std::string idle_histogram(const EvictionStats& stats) {
  std::string text;
  uint64_t keys = 0;
  for (size_t bucket = 0; bucket < EvictionStats::kIdleBounds.size(); ++bucket) {
    keys += stats.by_idle_time[bucket];
    text += fmt::format("{}={},", EvictionStats::kIdleBounds[bucket], keys);
  }
  return text + fmt::format("inf={},sum={}", stats.keys(), stats.idle_seconds);
}

}  // namespace

KeyspaceInfo::KeyspaceInfo(Keyspace& keyspace, Evictor& evictor, Expirer& expirer, Hooks& hooks,
                           Info& info)
    : keyspace_(keyspace), evictor_(evictor), expirer_(expirer) {
  info.add(InfoSection::kStats, [this](InfoText& text) { write_life_cycle(text); });
  info.add(InfoSection::kKeyspace, [this](InfoText& text) { write_keyspace(text); });
  hooks.stats_reset.add([this] {
    keyspace_.stats() = {};
    evictor_.reset_stats();
    expirer_.stats() = {};
  });
}

void KeyspaceInfo::write_life_cycle(InfoText& text) const {
  const KeyspaceStats& keys = keyspace_.stats();
  const Expirer::Stats& expiry = expirer_.stats();
  const EvictionStats& eviction = evictor_.stats();
  const size_t overdue = expirer_.estimate_overdue_keys();
  const size_t timed = std::max<size_t>(keyspace_.timed_size(), 1);

  text.field("keyspace_hits", keys.hits);
  text.field("keyspace_misses", keys.misses);
  text.field("expired_keys", keys.expired_on_access + keys.expired_by_sweep);
  text.field("expired_subkeys", keys.expired_fields);
  text.field("expired_keys_lazy", keys.expired_on_access);
  text.field("expired_keys_active", keys.expired_by_sweep);
  text.field("overdue_keys_estimate", overdue);
  text.field("expiry_lag_milliseconds", keys.expiry_lag_ms);
  text.field("expired_stale_perc", 100.0 * double(overdue) / double(timed), 2);
  text.field("expired_time_cap_reached_count", expiry.ticks_out_of_time);
  text.field("expire_cycle_cpu_milliseconds", expiry.busy_us / 1000);
  text.field("evicted_keys", eviction.keys());
  text.field("evicted_keys_new_data", eviction.by_cause[size_t(EvictionCause::kNewData)]);
  text.field("evicted_keys_lowered_limit", eviction.by_cause[size_t(EvictionCause::kLoweredLimit)]);
  text.field("evicted_keys_overhead", eviction.by_cause[size_t(EvictionCause::kOverhead)]);
  text.field("evicted_bytes", eviction.bytes);
  text.field("eviction_cpu_microseconds", eviction.busy_us);
  const int64_t over_limit_us = evictor_.over_limit_us();
  text.field("total_eviction_exceeded_time", (eviction.over_limit_us + over_limit_us) / 1000);
  text.field("current_eviction_exceeded_time", over_limit_us / 1000);
  text.field("evicted_idle_seconds", idle_histogram(eviction));
  text.field("evictable_keys", evictor_.evictable_keys());
}

void KeyspaceInfo::write_keyspace(InfoText& text) const {
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    const Database& database = keyspace_.database(number);
    if (database.size() == 0) continue;
    text.field(fmt::format("db{}", number),
               fmt::format("keys={},expires={},avg_ttl={}", database.size(), database.timed_size(),
                           database.average_ttl_ms()));
  }
}

}  // namespace cowbell
