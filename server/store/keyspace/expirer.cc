#include "server/store/keyspace/expirer.h"

namespace cowbell {

void Expirer::begin_tick(int64_t tick_us) {
  const int64_t percent = 25 + 2 * (keyspace_.settings().active_expire_effort - 1);
  budget_us_ = tick_us * percent / 100;
  tick_start_ms_ = keyspace_.now_ms();
}

bool Expirer::step() {
  if (!enabled_ || budget_us_ <= 0) return false;
  // Keys that expire during the tick can wait for the next, or a steady trickle would never end.
  const int64_t cutoff = std::min(tick_start_ms_, keyspace_.now_ms());
  for (int tried = 0; tried < keyspace_.database_count(); ++tried) {
    next_database_ = (next_database_ + 1) % keyspace_.database_count();
    Database& database = keyspace_.database(next_database_);
    const bool has_keys = database.table().earliest_expiry() < cutoff;
    const bool has_fields = database.field_expiries().earliest_expiry() < cutoff;
    if (has_keys) database.expire_some();
    if (has_fields) database.expire_some_fields();
    if (has_keys || has_fields) return true;
  }
  budget_us_ = 0;
  return false;
}

void Expirer::charge(int64_t spent_us) {
  stats_.busy_us += spent_us;
  if (budget_us_ > 0 && budget_us_ <= spent_us) ++stats_.ticks_out_of_time;
  budget_us_ -= spent_us;
}

size_t Expirer::estimate_overdue_keys() const {
  size_t keys = 0;
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    keys += keyspace_.database(number).table().estimate_expired(keyspace_.now_ms());
  }
  return keys;
}

}  // namespace cowbell
