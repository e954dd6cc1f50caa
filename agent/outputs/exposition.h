#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/model/findings.h"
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
  std::vector<Finding> host_findings(const Host& host) const {
    std::vector<Finding> findings = examine_host(host, probe_statuses());
    examine_discovery(servers_left_out(), findings);
    return findings;
  }

  const Clock* clock = nullptr;
  std::string root;
  int64_t started_unix_ms = 0;
  std::string listen;
  std::string tool;                // The path of `cowbell`.
  bool keeps_history = false;      // Across a restart.
  const Probes* probes = nullptr;  // Null if none were asked for.
  std::function<Targets()> targets;
  // By its name or URL. Null if the configuration does not allow it.
  std::function<std::shared_ptr<const Target>(const std::string&)> target_to_scrape;
  // Those that discovery found and cannot watch.
  std::function<int()> servers_left_out = [] { return 0; };
  std::function<bool()> healthy;
  std::vector<std::function<void(MetricSink&)>> extra_metrics;
  // JSON text by path, such as "/api/v1/tune".
  std::map<std::string, std::function<std::string()>> extra_api;
};

}  // namespace cowbell::agent
