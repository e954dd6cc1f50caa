#pragma once

#include <optional>
#include <vector>

#include "agent/model/target_state.h"

namespace cowbell::agent {

// How far back a write rate is averaged, for a save and for the present alike.
inline constexpr int64_t kWriteRateWindowMs = 5000;

// The server as it is now.
struct ForecastInputs {
  std::optional<int64_t> page_table_bytes;
  std::optional<int64_t> dataset_bytes;
  std::optional<double> changes_per_second;
  std::optional<int64_t> headroom_bytes;
};

// Scales each of the last three saves to the present size and write rate, and takes the median.
Forecast forecast_next_save(const std::vector<SaveRecord>& saves, const ForecastInputs& now);

}  // namespace cowbell::agent
