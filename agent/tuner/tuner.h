#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/model/metric_sink.h"
#include "agent/model/target_state.h"
#include "agent/tuner/options.h"
#include "common/clock.h"

namespace cowbell::agent {

// Runs on a thread of its own for as long as it lives. Its answers never wait for that thread.
class Tuner {
 public:
  Tuner(const TunerOptions& options, const std::function<Targets()>& targets, const Clock& clock);
  ~Tuner();

  std::string json() const;
  void collect(MetricSink& sink) const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace cowbell::agent
