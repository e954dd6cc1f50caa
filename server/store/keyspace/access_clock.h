#pragma once

// The 16 bits of time in a frequency stamp. The clock ticks once a minute, which is all that LFU
// needs. The adaptive policy adds ticks as keys are used, so that it can tell old keys from new in
// a cache that turns over in a second. Marks of when those ticks happened turn an age back into
// seconds.

#include <cstdint>
#include <vector>

namespace cowbell {

class AccessClock {
 public:
  static constexpr uint32_t kMask = (1U << 16) - 1;

  explicit AccessClock(const int64_t& now_ms) : now_ms_(now_ms) {}

  int64_t ticks() const { return now_ms_ / kTickMs + added_; }
  uint32_t now() const { return ticks() & kMask; }
  void add_tick();

  uint32_t ticks_since(uint32_t then) const {
    const uint32_t age = (now() - then) & kMask;
    return age > kMask - kTicksAhead ? 0 : age;
  }
  // In whole minutes where no tick was added. Elsewhere it is interpolated between two marks.
  int64_t seconds_since(uint32_t then) const;

 private:
  // When the system clock is set back, a stamp up to this far ahead means "just now".
  static constexpr uint32_t kTicksAhead = 60;
  static constexpr int64_t kTickMs = 60'000;

  struct Mark {
    int64_t tick;
    int64_t ms;
  };

  void drop_a_mark();

  const int64_t& now_ms_;
  int64_t added_ = 0;
  std::vector<Mark> marks_;  // Oldest first. The last is that of the latest added tick.
};

}  // namespace cowbell
