#include "server/store/keyspace/access_clock.h"

#include <algorithm>
#include <cstddef>

namespace cowbell {

void AccessClock::add_tick() {
  constexpr int64_t kMsBetweenMarks = 250;
  constexpr size_t kMostMarks = 256;
  ++added_;
  while (!marks_.empty() && marks_.back().ms > now_ms_) marks_.pop_back();
  const size_t count = marks_.size();
  if (count >= 2 && now_ms_ - marks_[count - 2].ms < kMsBetweenMarks) marks_.pop_back();
  if (marks_.size() == kMostMarks) drop_a_mark();
  marks_.push_back({ticks(), now_ms_});
}

// The one whose loss leaves the smallest gap for its age, so that every age is about as exact.
void AccessClock::drop_a_mark() {
  const auto gap = [this](size_t index) {
    return double(marks_[index + 1].ms - marks_[index - 1].ms) /
           double(now_ms_ - marks_[index].ms + 1);
  };
  size_t dropped = 0;
  if (ticks() - marks_[1].tick <= kMask) {
    dropped = 1;
    for (size_t index = 2; index + 1 < marks_.size(); ++index) {
      if (gap(index) < gap(dropped)) dropped = index;
    }
  }
  marks_.erase(marks_.begin() + static_cast<int64_t>(dropped));
}

int64_t AccessClock::seconds_since(uint32_t then) const {
  const int64_t age = ticks_since(then);
  const int64_t tick = ticks() - age;
  const auto later = std::partition_point(marks_.begin(), marks_.end(),
                                          [tick](const Mark& mark) { return mark.tick <= tick; });
  if (later == marks_.end()) return age * (kTickMs / 1000);
  // A key that was used during a tick is taken to have been used at its end.
  int64_t ms = later->ms - (later->tick - tick - 1) * kTickMs;
  if (later != marks_.begin()) {
    const Mark& earlier = later[-1];
    ms = earlier.ms +
         (later->ms - earlier.ms) * (tick + 1 - earlier.tick) / (later->tick - earlier.tick);
  }
  return std::max<int64_t>(now_ms_ - ms, 0) / 1000;
}

}  // namespace cowbell
