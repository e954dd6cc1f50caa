#pragma once

#include <cstddef>
#include <cstdint>

#include "server/config/server_settings.h"

namespace cowbell {

// Says when the periodic work is next to run: `hz` times a second, or more with many clients.
class Ticker {
 public:
  explicit Ticker(const UpkeepSettings& settings) : settings_(settings), hz_(settings.hz) {}

  // Whether it is time for a tick. If so, it schedules the one after.
  bool advance(int64_t now_us, size_t clients);
  // For tests: no tick comes while it is paused.
  void set_paused(bool paused) { paused_ = paused; }
  int64_t next_us() const { return next_us_; }
  int64_t hz() const { return hz_; }

 private:
  const UpkeepSettings& settings_;
  int64_t hz_;
  int64_t next_us_ = 0;
  bool paused_ = false;
};

}  // namespace cowbell
