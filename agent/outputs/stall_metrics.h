#pragma once

#include "agent/model/metric_sink.h"
#include "agent/model/target_state.h"
#include "agent/sources/kernel/probes.h"

namespace cowbell::agent {

void export_stalls(const TargetState& state, int64_t now_unix_ms, MetricSink& sink);
void export_probe_losses(const ProbeLosses& losses, MetricSink& sink);

}  // namespace cowbell::agent
