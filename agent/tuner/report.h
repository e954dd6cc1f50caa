#pragma once

// What the tuner shows of itself: /api/v1/tune and the cowbell_tuner_* metrics.

#include <optional>
#include <string>
#include <vector>

#include "agent/model/metric_sink.h"
#include "agent/tuner/advisor.h"
#include "agent/tuner/collapser.h"
#include "agent/tuner/journal.h"
#include "agent/tuner/options.h"

namespace cowbell::agent {

struct TuningReport {
  struct Server {
    std::string target;
    bool local = false;
    Windows windows;
    std::optional<CollapseStatus> collapse;
  };

  std::string to_json_text() const;
  // Reads back all but the changes, which the tool takes from the journals.
  static Result<TuningReport> from_json_text(const std::string& text);
  void collect(MetricSink& sink) const;

  TuneMode mode = TuneMode::kOff;
  int64_t window_ms = 0;
  std::string boot_id;
  std::string problem;  // Why nothing can be applied.
  std::string on_trial;
  std::vector<Advice> advice;
  std::vector<Change> changes;  // The agent's and the root tool's, the oldest first.
  std::vector<Server> servers;
};

std::vector<Change> merged_history(const Journal& one, const Journal& other);

}  // namespace cowbell::agent
