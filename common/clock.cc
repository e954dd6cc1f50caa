#include "common/clock.h"

#include <ctime>

namespace cowbell {
namespace {

int64_t read_clock_us(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

}  // namespace

int64_t SystemClock::monotonic_us() const { return read_clock_us(CLOCK_MONOTONIC); }
int64_t SystemClock::unix_us() const { return read_clock_us(CLOCK_REALTIME); }

}  // namespace cowbell
