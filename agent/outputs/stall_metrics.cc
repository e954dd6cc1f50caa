#include "agent/outputs/stall_metrics.h"

namespace cowbell::agent {

void export_stalls(const TargetState& state, int64_t now_unix_ms, MetricSink& sink) {
  const Totals& totals = state.totals;
  for (size_t cause = 0; cause < kStallCauseNames.size(); ++cause) {
    const Labels labels{{"cause", std::string(kStallCauseNames[cause])}};
    sink.counter("cowbell_stalls_total", "Stalls that have ended.", labels, totals.stalls[cause]);
    sink.counter("cowbell_stall_seconds_total", "Their total length.", labels,
                 totals.stall_seconds[cause]);
  }
  for (size_t part = 0; totals.stall_split && part < kStallPartNames.size(); ++part) {
    sink.counter("cowbell_stall_part_seconds_total", "Where the time of probed stalls went.",
                 {{"part", std::string(kStallPartNames[part])}}, (*totals.stall_split)[part]);
  }
  const int64_t started = state.ongoing_stall ? state.ongoing_stall->started_unix_ms : now_unix_ms;
  sink.gauge("cowbell_stall_in_progress_seconds", "Age of a stall that has not ended.", {},
             static_cast<double>(now_unix_ms - started) / 1e3);
}

void export_probe_losses(const ProbeLosses& losses, MetricSink& sink) {
  for (const auto& [kind, count] : {std::pair{"event", losses.lost_events},
                                    {"full_map", losses.full_maps},
                                    {"stack", losses.lost_samples},
                                    {"return", losses.lost_returns}}) {
    sink.counter("cowbell_probe_lost_total", "What the probes could not record.", {{"kind", kind}},
                 count);
  }
  sink.counter("cowbell_probe_early_faults_total",
               "Faults after a fork that came before their probes were attached.", {},
               losses.unseen_faults);
}

}  // namespace cowbell::agent
