#include "server/store/keyspace/access_tracker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/random.h"
#include "server/store/keyspace/adaptive/adaptive_policy.h"

namespace cowbell {
namespace {

constexpr uint32_t kLruClockMask = (1U << 24) - 1;
// When the clock is set back, the latest stamps lie ahead of it. Taken for almost a whole turn old,
// they would put the busiest keys first in line, so a stamp up to this far ahead means "just now".
constexpr uint32_t kSecondsAhead = 3600;

uint32_t seconds_between(uint32_t earlier, uint32_t later) {
  const uint32_t seconds = (later - earlier) & kLruClockMask;
  return seconds > kLruClockMask - kSecondsAhead ? 0 : seconds;
}

}  // namespace

AccessTracker::AccessTracker(const KeyspaceSettings& settings, Random& random,
                             const int64_t& now_ms, std::function<size_t()> count_keys)
    : settings_(settings),
      random_(random),
      now_ms_(now_ms),
      count_keys_(std::move(count_keys)),
      adaptive_(std::make_unique<AdaptivePolicy>(clock_, random)) {}

AccessTracker::~AccessTracker() = default;

void AccessTracker::fit_adaptive_policy() {
  constexpr size_t kFitsPerTurnover = 32;
  const size_t keys = count_keys_();
  fitted_limit_ = adaptive_limit();
  adaptive_->fit(keys, fitted_limit_);
  policy_bytes_ = adaptive_->bytes();
  admissions_until_fit_ = keys / kFitsPerTurnover + kFitsPerTurnover;
}

uint32_t AccessTracker::lru_clock() const { return now_ms_ / 1000 & kLruClockMask; }

AccessStamp AccessTracker::admit(int database, uint64_t hash) {
  if (!settings_.adapts()) return for_new_key();
  if (admissions_until_fit_-- == 0) fit_adaptive_policy();
  return adaptive_->admit(database, hash).stamp();
}

AccessStamp AccessTracker::for_new_key() const { return for_frequency(kNewKeyFrequency); }

AccessStamp AccessTracker::for_frequency(uint8_t frequency) const {
  if (!settings_.counts_frequency()) return {lru_clock(), false};
  return {clock_.now() << 8 | frequency, true};
}

AccessStamp AccessTracker::for_idle_seconds(int64_t seconds) const {
  if (settings_.counts_frequency()) return for_new_key();
  const auto idle =
      static_cast<uint32_t>(std::min<int64_t>(seconds, kLruClockMask - kSecondsAhead));
  return {(lru_clock() - idle) & kLruClockMask, false};
}

AccessStamp AccessTracker::after_use(AccessStamp stamp, bool timed) {
  if (!settings_.counts_frequency()) {
    return settings_.counts_only_changes() ? stamp : AccessStamp{lru_clock(), false};
  }
  if (settings_.adapts()) {
    const bool evictable = timed || !settings_.evicts_only_timed_keys();
    return adaptive_->after_use(history(stamp), evictable).stamp();
  }
  uint8_t count = frequency(stamp);
  const double odds = std::max(count - kNewKeyFrequency, 0) * settings_.lfu_log_factor + 1;
  if (count < UINT8_MAX && random_.fraction() * odds < 1) ++count;
  return for_frequency(count);
}

UseHistory AccessTracker::history(AccessStamp stamp) const {
  if (stamp.is_frequency) return UseHistory::of(stamp);
  // A key from before the switch keeps its place in the order of last use: a tick for each second
  // at first, and ever fewer, so that none is half a turn of the clock old.
  const uint32_t idle = seconds_between(stamp.bits, lru_until_ms_ / 1000);
  const auto ticks = static_cast<uint32_t>(std::min<double>(idle, 8 * std::sqrt(idle)));
  return {static_cast<uint16_t>(lru_until_tick_ - ticks), 0};
}

int64_t AccessTracker::idle_seconds(AccessStamp stamp) const {
  return stamp.is_frequency ? clock_.seconds_since(stamp.bits >> 8)
                            : seconds_between(stamp.bits, lru_clock());
}

uint8_t AccessTracker::frequency(AccessStamp stamp) const {
  const int64_t count = stamp.is_frequency ? stamp.bits & 0xff : kNewKeyFrequency;
  if (settings_.adapts()) return count;
  const int64_t idle_minutes =
      stamp.is_frequency ? idle_seconds(stamp) / 60 : now_ms_ / 60'000 - lru_until_ms_ / 60'000;
  const bool decays = idle_minutes > 0 && settings_.lfu_decay_time != 0;
  const int64_t lost = decays ? idle_minutes / settings_.lfu_decay_time : 0;
  return std::max<int64_t>(count - lost, 0);
}

uint64_t AccessTracker::idleness(AccessStamp stamp) const {
  return settings_.counts_frequency() ? UINT8_MAX - frequency(stamp) : idle_seconds(stamp);
}

}  // namespace cowbell
