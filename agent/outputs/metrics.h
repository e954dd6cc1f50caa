#pragma once

// docs/metrics.md is the catalogue of what these export.

#include <string>

#include "agent/outputs/exposition.h"

namespace cowbell::agent {

class Scrape;

// The body of /metrics.
std::string metrics_text(const Exposition& exposition);
// The body of /scrape: one target's series, without the `target` label.
std::string target_metrics_text(const Exposition& exposition, const TargetState& state);

// The cowbell_* series that come from a server's own answers.
void export_server_metrics(const TargetState& state, const ServerPoll& poll, Scrape& scrape);
// The redis_* series, as redis_exporter has them.
void export_redis_metrics(const ServerPoll& poll, Scrape& scrape);
// Those of them that a cluster node or a Sentinel adds.
void export_topology_metrics(const ServerPoll& poll, Scrape& scrape);

}  // namespace cowbell::agent
