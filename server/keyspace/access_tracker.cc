#include "server/keyspace/access_tracker.h"

#include <algorithm>

#include "server/base/random.h"

namespace cowbell {
namespace {

constexpr uint32_t kLruClockMask = (1U << 24) - 1;
constexpr uint32_t kMinuteMask = (1U << 16) - 1;
// A new key starts above zero, so that it is not the first to go.
constexpr uint8_t kNewKeyFrequency = 5;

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
  const auto idle = static_cast<uint32_t>(std::min<int64_t>(seconds, kLruClockMask));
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
  if (stamp.is_frequency) return ((minute() - (stamp.bits >> 8)) & kMinuteMask) * 60;
  return (lru_clock() - stamp.bits) & kLruClockMask;
}

uint8_t AccessTracker::frequency(AccessStamp stamp) const {
  if (!stamp.is_frequency) return kNewKeyFrequency;
  const int64_t idle_minutes = idle_seconds(stamp) / 60;
  const bool decays = idle_minutes != 0 && settings_.lfu_decay_time != 0;
  const int64_t lost = decays ? idle_minutes / settings_.lfu_decay_time : 0;
  return std::max<int64_t>((stamp.bits & 0xff) - lost, 0);
}

}  // namespace cowbell
