#pragma once

#include "server/store/keyspace/keyspace.h"

namespace cowbell {

// Active expiry. The tables know where expired keys are, so each tick deletes all of them, for as
// long as its share of the tick lasts.
class Expirer {
 public:
  explicit Expirer(Keyspace& keyspace) : keyspace_(keyspace) {}

  void begin_tick(int64_t tick_us);
  // Deletes up to a segment's keys. False if this tick has no more to do.
  bool step();
  void charge(int64_t spent_us);

  void set_enabled(bool enabled) { enabled_ = enabled; }
  size_t estimate_overdue_keys() const;

  struct Stats {
    uint64_t busy_us = 0;
    uint64_t ticks_out_of_time = 0;
  };
  Stats& stats() { return stats_; }

 private:
  Keyspace& keyspace_;
  Stats stats_;
  bool enabled_ = true;
  int64_t budget_us_ = 0;
  int64_t tick_start_ms_ = 0;
  int next_database_ = 0;
};

}  // namespace cowbell
