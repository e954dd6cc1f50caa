#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/model/metric_sink.h"
#include "agent/model/target_state.h"
#include "agent/sources/kernel/probes.h"
#include "common/clock.h"

namespace cowbell::agent {

// All that the agent shows. Every part of it is read from the HTTP threads.
struct Exposition {
  KernelFigures kernel_figures(const TargetState& state) const {
    return probes != nullptr && state.probe_target ? probes->read(*state.probe_target)
                                                   : KernelFigures();
  }
  std::vector<ProbeStatus> probe_statuses() const {
    return probes != nullptr ? probes->statuses() : std::vector<ProbeStatus>();
  }

  const Clock* clock = nullptr;
  std::string root;
  int64_t started_unix_ms = 0;
  const Probes* probes = nullptr;  // Null if none were asked for.
  std::vector<const Target*> targets;
  std::function<bool()> healthy;
  std::vector<std::function<void(MetricSink&)>> extra_metrics;
  // JSON text by path, such as "/api/v1/tune".
  std::map<std::string, std::function<std::string()>> extra_api;
};

}  // namespace cowbell::agent
