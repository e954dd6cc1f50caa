#include "agent/model/stall_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr std::array kLengthClassBounds{0.03, 0.1, 0.3, 1.0, 10.0};
constexpr size_t kNewestWithStacks = 50;
constexpr size_t kLongestWithStacks = 50;

// A series has at least this many stalls.
constexpr size_t kSeriesLength = 3;
constexpr size_t kStallsSearched = 32;
// Stalls that are closer than this are one episode.
constexpr int64_t kShortestPeriodMs = 500;
constexpr double kPeriodTolerance = 0.1;
constexpr int64_t kSameMomentMs = 250;

size_t length_class(const StallRecord& stall) {
  return std::ranges::upper_bound(kLengthClassBounds, stall.duration_seconds) -
         kLengthClassBounds.begin();
}

void drop_old_stacks(std::vector<StallRecord>& stalls) {
  std::vector<StallRecord*> older;
  size_t newer = 0;
  for (size_t i = stalls.size(); i-- > 0;) {
    if (stalls[i].stacks && ++newer > kNewestWithStacks) older.push_back(&stalls[i]);
  }
  if (older.size() <= kLongestWithStacks) return;
  std::ranges::stable_sort(older, std::greater(), &StallRecord::duration_seconds);
  for (size_t i = kLongestWithStacks; i < older.size(); ++i) older[i]->stacks = nullptr;
}

// The starts of the latest episodes like `stall`, the newest first.
std::vector<int64_t> episodes_like(const StallRecord& stall,
                                   const std::vector<StallRecord>& earlier) {
  std::vector<int64_t> starts{stall.started_unix_ms};
  for (size_t i = earlier.size(); i-- > 0 && starts.size() < kStallsSearched;) {
    const StallRecord& other = earlier[i];
    const double ratio = other.duration_seconds / stall.duration_seconds;
    if (other.cause != stall.cause || other.command != stall.command || ratio < 0.2 || ratio > 5) {
      continue;
    }
    if (starts.back() - other.started_unix_ms < kShortestPeriodMs) starts.pop_back();
    starts.push_back(other.started_unix_ms);
  }
  return starts;
}

// Two like intervals come by chance too often, so it takes three, or two with a reason.
std::string period_text(const std::vector<int64_t>& starts, size_t intervals) {
  if (starts.size() <= intervals) return "";
  const double mean =
      static_cast<double>(starts[0] - starts[intervals]) / static_cast<double>(intervals);
  for (size_t i = 0; i < intervals; ++i) {
    const auto interval = static_cast<double>(starts[i] - starts[i + 1]);
    if (std::abs(interval - mean) > kPeriodTolerance * mean) return "";
  }
  const double seconds = mean / 1e3;
  return seconds >= 10 && seconds < 120 ? fmt::format("every {:.0f} s", seconds)
                                        : "every " + duration_text(seconds);
}

bool comes_with_each_save(const StallRecord& stall, const std::vector<int64_t>& starts,
                          std::vector<int64_t> saves) {
  const int64_t length_ms = std::llround(stall.duration_seconds * 1e3);
  std::erase_if(saves, [&](int64_t save) { return save > starts[0] + length_ms + kSameMomentMs; });
  if (starts.size() < kSeriesLength || saves.size() < kSeriesLength) return false;
  std::ranges::sort(saves, std::greater());
  // The fork lies inside the stall, and the worst of the copying just after it.
  for (size_t i = 0; i < kSeriesLength; ++i) {
    const int64_t offset = starts[i] - saves[i];
    if (offset < -length_ms - kSameMomentMs || offset > 4 * kSameMomentMs) return false;
  }
  return true;
}

}  // namespace

void keep_stall(std::vector<StallRecord>& stalls, StallRecord stall, size_t most) {
  if (stalls.size() >= most) {
    std::array<size_t, kLengthClassBounds.size() + 1> counts{};
    for (const StallRecord& kept : stalls) ++counts[length_class(kept)];
    const size_t crowded = std::ranges::max_element(counts) - counts.begin();
    stalls.erase(std::ranges::find(stalls, crowded, length_class));
  }
  const bool has_stacks = stall.stacks != nullptr;
  stalls.push_back(std::move(stall));
  if (has_stacks) drop_old_stacks(stalls);
}

std::string pattern_of(const StallRecord& stall, const std::vector<StallRecord>& earlier,
                       const std::vector<int64_t>& save_starts_unix_ms) {
  const std::vector<int64_t> starts = episodes_like(stall, earlier);
  if (!comes_with_each_save(stall, starts, save_starts_unix_ms)) {
    return period_text(starts, kSeriesLength);
  }
  const std::string period = period_text(starts, kSeriesLength - 1);
  return period.empty() ? "with each save" : period + ", with each save";
}

}  // namespace cowbell::agent
