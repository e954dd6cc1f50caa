#include "server/store/keyspace/access_tracker.h"

#include <algorithm>

#include "common/random.h"

namespace cowbell {
namespace {

constexpr uint32_t kLruClockMask = (1U << 24) - 1;
constexpr uint32_t kMinuteMask = (1U << 16) - 1;
// A new key starts above zero, so that it is not the first to go.
constexpr uint8_t kNewKeyFrequency = 5;
// When the clock is set back, the latest stamps lie ahead of it. Taken for almost a whole turn old,
// they would put the busiest keys first in line, so a stamp up to this far ahead means "just now".
constexpr uint32_t kSecondsAhead = 3600;

uint32_t elapsed(uint32_t now, uint32_t stamp, uint32_t mask, uint32_t ahead) {
  const uint32_t ticks = (now - stamp) & mask;
  return ticks > mask - ahead ? 0 : ticks;
}

}  // namespace

uint32_t AccessTracker::lru_clock() const { return now_ms_ / 1000 & kLruClockMask; }
uint32_t AccessTracker::minute() const { return now_ms_ / 60'000 & kMinuteMask; }

AccessStamp AccessTracker::for_new_key() const { return for_frequency(kNewKeyFrequency); }

AccessStamp AccessTracker::for_frequency(uint8_t frequency) const {
  if (!settings_.counts_frequency()) return {lru_clock(), false};
  return {minute() << 8 | frequency, true};
}

AccessStamp AccessTracker::for_idle_seconds(int64_t seconds) const {
  if (settings_.counts_frequency()) return for_new_key();
  const auto idle =
      static_cast<uint32_t>(std::min<int64_t>(seconds, kLruClockMask - kSecondsAhead));
  return {(lru_clock() - idle) & kLruClockMask, false};
}

AccessStamp AccessTracker::after_use(AccessStamp stamp) const {
  if (!settings_.counts_frequency()) return {lru_clock(), false};
  uint8_t count = frequency(stamp);
  const double odds = std::max(count - kNewKeyFrequency, 0) * settings_.lfu_log_factor + 1;
  if (count < UINT8_MAX && random_.fraction() * odds < 1) ++count;
  return for_frequency(count);
}

int64_t AccessTracker::idle_seconds(AccessStamp stamp) const {
  if (!stamp.is_frequency) return elapsed(lru_clock(), stamp.bits, kLruClockMask, kSecondsAhead);
  return int64_t{elapsed(minute(), stamp.bits >> 8, kMinuteMask, kSecondsAhead / 60)} * 60;
}

uint8_t AccessTracker::frequency(AccessStamp stamp) const {
  const int64_t count = stamp.is_frequency ? stamp.bits & 0xff : kNewKeyFrequency;
  const int64_t idle_minutes =
      stamp.is_frequency ? idle_seconds(stamp) / 60 : now_ms_ / 60'000 - lru_until_ms_ / 60'000;
  const bool decays = idle_minutes > 0 && settings_.lfu_decay_time != 0;
  const int64_t lost = decays ? idle_minutes / settings_.lfu_decay_time : 0;
  return std::max<int64_t>(count - lost, 0);
}

}  // namespace cowbell
