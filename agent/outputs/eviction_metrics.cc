#include "agent/outputs/eviction_metrics.h"

#include <fmt/core.h>

namespace cowbell::agent {

void export_eviction(const TargetState& state, MetricSink& sink) {
  const Storms& storms = state.storms;
  for (size_t cause = 0; cause < kStormCauseNames.size(); ++cause) {
    const Labels labels{{"cause", std::string(kStormCauseNames[cause])}};
    sink.counter("cowbell_eviction_storms_total", "Eviction storms that have ended.", labels,
                 double(storms.counts[cause]));
    sink.counter("cowbell_eviction_storm_keys_total", "Keys that those storms evicted.", labels,
                 double(storms.evicted_keys[cause]));
    sink.gauge("cowbell_eviction_storm_ongoing", "1 while a storm with this cause goes on.", labels,
               storms.ongoing && size_t(storms.ongoing->cause) == cause ? 1 : 0);
  }
  const std::optional<MissCurve> curve =
      state.poll ? MissCurve::of(state.poll->info) : std::nullopt;
  if (!curve) return;
  for (const MissCurve::Point& point : curve->points) {
    sink.gauge("cowbell_forecast_miss_ratio",
               "The share of reads expected to miss at this multiple of maxmemory.",
               {{"scale", fmt::format("{}", point.scale)}}, point.miss_ratio);
  }
  sink.gauge("cowbell_forecast_adaptive_miss_ratio",
             "The share of reads expected to miss under the adaptive policy.", {},
             curve->adaptive_miss_ratio);
}

}  // namespace cowbell::agent
