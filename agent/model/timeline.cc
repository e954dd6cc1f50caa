#include "agent/model/timeline.h"

#include <algorithm>

namespace cowbell::agent {
namespace {

constexpr int64_t kMinuteMs = 60'000;
constexpr int kSamplesPerThinning = 64;

int64_t step_at_age(int64_t age_ms) {
  if (age_ms < 16 * kMinuteMs) return 1;
  return age_ms < 365 * kMinuteMs ? kMinuteMs : 15 * kMinuteMs;
}

// Steps are aligned to the clock, so a chart's points stay put from one refresh to the next.
void append_merging(std::vector<TimelineSample>& samples, const TimelineSample& next,
                    int64_t step_ms) {
  if (samples.empty()) return samples.push_back(next);
  TimelineSample& last = samples.back();
  if (last.to_unix_ms != next.from_unix_ms || last.silent != next.silent ||
      last.from_unix_ms / step_ms != next.from_unix_ms / step_ms) {
    return samples.push_back(next);
  }
  last.to_unix_ms = next.to_unix_ms;
  last.absorb(next);
}

}  // namespace

void TimelineSample::absorb(const TimelineSample& other) {
  commands += other.commands;
  evictions += other.evictions;
  expiries += other.expiries;
  hits += other.hits;
  misses += other.misses;
  timed_commands += other.timed_commands;
  command_us += other.command_us;
  used_memory_bytes = std::max(used_memory_bytes, other.used_memory_bytes);
  maxmemory_bytes = std::max(maxmemory_bytes, other.maxmemory_bytes);
  slowest_reply_us = std::max(slowest_reply_us, other.slowest_reply_us);
}

void Timeline::add(const TimelineSample& sample) {
  if (sample.to_unix_ms <= sample.from_unix_ms) return;
  // The clock was set back.
  while (!samples_.empty() && samples_.back().to_unix_ms > sample.from_unix_ms) samples_.pop_back();
  samples_.push_back(sample);
  if (++added_since_thinning_ == kSamplesPerThinning) thin(sample.to_unix_ms);
}

void Timeline::thin(int64_t now_unix_ms) {
  added_since_thinning_ = 0;
  std::vector<TimelineSample> kept;
  kept.reserve(samples_.size() + kSamplesPerThinning);
  for (const TimelineSample& sample : samples_) {
    const int64_t age_ms = now_unix_ms - sample.to_unix_ms;
    if (age_ms <= kKeptMs) append_merging(kept, sample, step_at_age(age_ms));
  }
  // A server that keeps coming and going leaves samples that cannot be merged.
  constexpr size_t kRoom = kMostSamples - kSamplesPerThinning;
  if (kept.size() > kRoom) kept.erase(kept.begin(), kept.end() - kRoom);
  samples_ = std::move(kept);
  std::erase_if(events_, [&](const TimelineEvent& event) {
    return !event.ongoing && now_unix_ms - event.to_unix_ms > kKeptMs;
  });
}

void Timeline::put(const TimelineEvent& event) {
  const auto known = std::ranges::find_if(events_, [&](const TimelineEvent& each) {
    return each.kind == event.kind && each.from_unix_ms == event.from_unix_ms;
  });
  if (known != events_.end()) {
    *known = event;
    return;
  }
  if (events_.size() == kMostEvents) {
    events_.erase(events_.begin() + (events_.front().ongoing ? 1 : 0));
  }
  events_.push_back(event);
}

const TimelineEvent* Timeline::ongoing() const {
  const auto found = std::ranges::find(events_, true, &TimelineEvent::ongoing);
  return found == events_.end() ? nullptr : &*found;
}

std::vector<TimelineSample> Timeline::samples_between(int64_t from_unix_ms, int64_t to_unix_ms,
                                                      int64_t count) const {
  const int64_t step_ms = std::max<int64_t>(1, (to_unix_ms - from_unix_ms) / count);
  std::vector<TimelineSample> merged;
  for (const TimelineSample& sample : samples_) {
    if (sample.to_unix_ms > from_unix_ms && sample.from_unix_ms < to_unix_ms) {
      append_merging(merged, sample, step_ms);
    }
  }
  return merged;
}

}  // namespace cowbell::agent
