#pragma once

// The work that the command thread does between commands. Each kind gets a short slice a turn, so
// a client never waits for more than a few of them. After a turn of very many commands the slices
// are longer in proportion, or clients could make work faster than it is done.

#include <cstdint>

#include "server/core/services.h"
#include "server/store/keyspace/compactor.h"

namespace cowbell {

class Upkeep {
 public:
  static constexpr int64_t kSliceUs = 250;

  explicit Upkeep(Services& services);

  // Returns how many microseconds may pass before it is called again.
  int64_t run();
  const Compactor& compactor() const { return compactor_; }

 private:
  struct Slice {
    int64_t spent_us;
    bool unfinished;
  };

  template <typename Step>
  Slice slice_of(Step step);
  void size_slices();
  void tick();
  void count_overhead();
  bool delete_some();
  bool tidy_heap();

  Services& services_;
  Compactor compactor_;
  int64_t next_tick_us_ = 0;
  int64_t slice_us_ = kSliceUs;
  uint64_t commands_seen_ = 0;
  bool expiring_ = false;
  bool compacting_ = false;
  bool releasing_ = false;
};

}  // namespace cowbell
