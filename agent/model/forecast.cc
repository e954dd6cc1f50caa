#include "agent/model/forecast.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace cowbell::agent {
namespace {

constexpr int kSavesConsulted = 3;
// Write rates within this factor are the same load: a save itself moves the rate that much.
constexpr double kSameLoadFactor = 2;
// Below this rate, a save shows nothing of what writes cost.
constexpr double kIdleChangesPerSecond = 10;

std::optional<double> ratio_of(std::optional<int64_t> now, std::optional<int64_t> then) {
  if (now <= 0 || then <= 0) return std::nullopt;
  return static_cast<double>(*now) / static_cast<double>(*then);
}

std::optional<double> median_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Such a save's cost is mostly fixed, and says nothing of a full server's.
bool is_too_small_to_scale(const SaveRecord& save, const ForecastInputs& now) {
  constexpr int64_t kSmallBytes = 64 << 20;
  return save.dataset_bytes < kSmallBytes && ratio_of(now.dataset_bytes, save.dataset_bytes) > 10;
}

struct ForkParts {
  double copy;  // Of the page tables; all of the fork if it was not probed.
  double rest;
};

// Waits for memory or a CPU belong to that moment, not to the size of the server.
ForkParts scaled_fork(const SaveRecord& save, double fork_seconds, const ForecastInputs& now) {
  const double work =
      fork_seconds - save.fork_off_cpu_seconds.value_or(0) - save.fork_reclaim_seconds.value_or(0);
  const double growth = ratio_of(now.page_table_bytes, save.page_table_bytes)
                            .value_or(ratio_of(now.dataset_bytes, save.dataset_bytes).value_or(1));
  const double copy = std::max(0.0, save.fork_page_table_seconds.value_or(work));
  return {copy * growth, std::max(0.0, work - copy)};
}

double busy_rate(double changes_per_second) {
  return std::max(changes_per_second, kIdleChangesPerSecond);
}

// A lull says little about the load when the next save begins, so only a rise counts.
bool load_has_risen_since(const SaveRecord& save, const ForecastInputs& now) {
  return now.changes_per_second && save.changes_per_second &&
         busy_rate(*now.changes_per_second) >=
             busy_rate(*save.changes_per_second) * kSameLoadFactor;
}

// Random writes touch a share 1 - exp(-w) of the pages, where w is writes per page. A larger
// dataset has more pages but takes as much longer to save, so w follows the write rate alone.
double extra_at_present_load(const SaveRecord& save, double extra, const ForecastInputs& now) {
  const auto dataset = static_cast<double>(save.dataset_bytes.value_or(0));
  if (dataset <= 0) return extra;

  const double rate_now = busy_rate(now.changes_per_second.value_or(0));
  const double rate_then = busy_rate(save.changes_per_second.value_or(0));
  const double touched = std::min(extra / dataset, 0.99);
  const double pages = dataset / static_cast<double>(sysconf(_SC_PAGESIZE));
  const double writes_per_page = rate_then == kIdleChangesPerSecond
                                     ? rate_now * save.duration_seconds / pages
                                     : -std::log1p(-touched) * rate_now / rate_then;
  return std::max(extra, dataset * -std::expm1(-writes_per_page));
}

}  // namespace

Forecast forecast_next_save(const std::vector<SaveRecord>& saves, const ForecastInputs& now) {
  Forecast forecast;
  std::vector<double> copies;
  // Beside the copy a fork has little to do, and whatever disturbs that only adds to it.
  double least_rest = INFINITY;
  std::vector<double> extras;
  // From saves under a lighter load. They rest on a model, so they count only if there is no other.
  std::vector<double> scaled_up_extras;
  double at_least = 0;
  bool completed_since = false;
  for (auto save = saves.rbegin(); save != saves.rend(); ++save) {
    if (forecast.based_on_saves == kSavesConsulted) break;
    const bool complete = save->outcome == SaveOutcome::kOk;
    if (!complete && !save->extra_memory_bytes) continue;
    if (is_too_small_to_scale(*save, now)) continue;
    ++forecast.based_on_saves;
    if (save->fork_seconds) {
      const ForkParts parts = scaled_fork(*save, *save->fork_seconds, now);
      copies.push_back(parts.copy);
      least_rest = std::min(least_rest, parts.rest);
    }
    if (save->extra_memory_bytes) {
      const bool was_lighter = load_has_risen_since(*save, now);
      auto extra = static_cast<double>(*save->extra_memory_bytes);
      if (was_lighter) extra = extra_at_present_load(*save, extra, now);
      extra *= ratio_of(now.dataset_bytes, save->dataset_bytes).value_or(1);
      if (complete) (was_lighter ? scaled_up_extras : extras).push_back(extra);
      // A save that was cut short needed at least what it had taken by then.
      if (!complete && !completed_since) at_least = std::max(at_least, extra);
    }
    completed_since |= complete;
  }
  if (const auto copy = median_of(copies)) forecast.fork_seconds = *copy + least_rest;
  if (extras.empty()) extras = scaled_up_extras;
  if (extras.empty() && at_least == 0) return forecast;
  const double extra = std::max(median_of(extras).value_or(0), at_least);
  forecast.extra_memory_bytes = std::llround(std::min(extra, 0x1p62));
  if (now.headroom_bytes) forecast.fits = forecast.extra_memory_bytes <= now.headroom_bytes;
  return forecast;
}

}  // namespace cowbell::agent
