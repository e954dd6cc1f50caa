#pragma once

#include <atomic>

#include "common/clock.h"

namespace cowbell {

class FakeClock final : public Clock {
 public:
  static constexpr int64_t kStartUnixMs = 1'800'000'000'000;

  int64_t monotonic_us() const override { return elapsed_us_ += step_us_; }
  int64_t unix_us() const override { return kStartUnixMs * 1000 + elapsed_us_; }

  void advance_us(int64_t microseconds) { elapsed_us_ += microseconds; }
  void advance_ms(int64_t milliseconds) { advance_us(milliseconds * 1000); }
  void advance_seconds(int64_t seconds) { advance_ms(seconds * 1000); }
  // Makes work take time: each monotonic reading moves the clock on.
  void step_on_each_reading(int64_t microseconds) { step_us_ = microseconds; }

 private:
  mutable std::atomic<int64_t> elapsed_us_ = 0;
  std::atomic<int64_t> step_us_ = 0;
};

}  // namespace cowbell
