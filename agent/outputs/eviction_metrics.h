#pragma once

#include "agent/model/metric_sink.h"
#include "agent/model/target_state.h"

namespace cowbell::agent {

// Storms and the forecast of misses. No label holds a key, a prefix or a client.
void export_eviction(const TargetState& state, MetricSink& sink);

}  // namespace cowbell::agent
