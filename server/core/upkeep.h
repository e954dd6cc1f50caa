#pragma once

// Expiry, eviction, lazy free and compaction, between commands. Each gets a short slice a turn, so
// a client never waits for more than a few of them. After a turn of very many commands the slices
// are longer in proportion, or clients could make work faster than it is done.

#include <cstdint>

#include "server/store/keyspace/compactor.h"

namespace cowbell {

class Clients;
class Clock;
class Evictor;
class Expirer;
class HugePages;
class Keyspace;
class LatencyRecorder;
struct RoleStatus;
struct ServerStats;
struct Settings;
struct StreamStatus;

class Upkeep {
 public:
  static constexpr int64_t kSliceUs = 250;

  Upkeep(const Clock& clock, const Settings& settings, Keyspace& keyspace, HugePages& huge_pages,
         Evictor& evictor, Expirer& expirer, const RoleStatus& role,
         const StreamStatus& stream_status, const ServerStats& stats, const Clients& clients,
         LatencyRecorder& latency);

  // Gives expiry and compaction their budgets until the next tick.
  void tick(int64_t hz);
  // One slice of each kind. Returns whether more is waiting.
  bool run();
  const Compactor& compactor() const { return compactor_; }

 private:
  struct Slice {
    int64_t spent_us;
    bool unfinished;
  };

  template <typename Step>
  Slice slice_of(Step step);
  void size_slices();
  void count_overhead();
  bool delete_some();
  bool tidy_heap();

  const Clock& clock_;
  const Settings& settings_;
  Keyspace& keyspace_;
  HugePages& huge_pages_;
  Evictor& evictor_;
  Expirer& expirer_;
  const RoleStatus& role_;
  const StreamStatus& stream_status_;
  const ServerStats& stats_;
  const Clients& clients_;
  LatencyRecorder& latency_;
  Compactor compactor_;
  int64_t next_tick_us_ = 0;
  int64_t slice_us_ = kSliceUs;
  uint64_t commands_seen_ = 0;
  bool expiring_ = false;
  bool compacting_ = false;
  bool releasing_ = false;
};

}  // namespace cowbell
