#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace cowbell {

// Counts microseconds: exactly below 128, and above that to within one part in 64.
class DurationHistogram {
 public:
  void add(uint64_t microseconds) {
    const size_t bucket = bucket_of(microseconds);
    if (bucket >= counts_.size()) counts_.resize(bucket + 1);
    ++counts_[bucket];
  }

  bool empty() const { return counts_.empty(); }
  uint64_t total() const { return count_up_to(UINT64_MAX); }
  // It includes all of the bucket that `microseconds` is in.
  uint64_t count_up_to(uint64_t microseconds) const {
    uint64_t count = 0;
    for (size_t i = 0; i < counts_.size() && i <= bucket_of(microseconds); ++i) count += counts_[i];
    return count;
  }
  // The upper end of the bucket that holds it. Requires !empty().
  uint64_t percentile(double percent) const {
    const double rank = percent / 100 * double(total());
    size_t bucket = 0;
    for (uint64_t count = counts_[0];
         (count == 0 || double(count) < rank) && bucket + 1 < counts_.size();) {
      count += counts_[++bucket];
    }
    const size_t shift = bucket < 2 * kSteps ? 0 : bucket / kSteps - 1;
    return ((bucket - shift * kSteps + 1) << shift) - 1;
  }

 private:
  static constexpr size_t kSteps = 64;  // For each doubling.

  static size_t bucket_of(uint64_t microseconds) {
    const size_t shift = std::bit_width(microseconds / (2 * kSteps));
    return shift * kSteps + (microseconds >> shift);
  }

  std::vector<uint64_t> counts_;
};

}  // namespace cowbell
