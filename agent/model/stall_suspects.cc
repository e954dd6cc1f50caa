#include "agent/model/stall_suspects.h"

#include <algorithm>

#include "agent/model/server_figures.h"

namespace cowbell::agent {

StallCase::StallCase(const StallClues& given)
    : clues(given),
      spent(given.turn ? given.turn->account : TurnAccount()),
      stacks(given.turn ? &*given.turn : nullptr),
      waited(ns_to_seconds(spent.cpu_wait_ns + spent.stolen_ns)) {}

double StallCase::less_waiting(double wall_seconds) const {
  if (clues.seconds <= 0) return 0;
  return std::min(wall_seconds, clues.seconds) * (1 - waited / clues.seconds);
}

double StallCase::excess(std::string_view field) const {
  if (!clues.before || !clues.after) return 0;
  const double risen = rise(*clues.before, *clues.after, field).value_or(0);
  if (!clues.earlier) return risen;
  const auto span = [](const ServerPoll& from, const ServerPoll& to) {
    return static_cast<double>(to.monotonic_us - from.monotonic_us) / 1e6;
  };
  const double rate = rise(*clues.earlier, *clues.before, field).value_or(0) /
                      std::max(span(*clues.earlier, *clues.before), 1e-3);
  return risen - rate * std::max(0.0, span(*clues.before, *clues.after) - clues.seconds);
}

double StallCase::spike_seconds(std::string_view event_prefix) const {
  if (!clues.before || !clues.after) return 0;
  const std::vector<LatencySpike>& old = clues.before->latency_spikes;
  double longest = 0;
  for (const LatencySpike& spike : clues.after->latency_spikes) {
    const bool known = std::any_of(old.begin(), old.end(), [&](const LatencySpike& other) {
      return other.event == spike.event && other.unix_seconds == spike.unix_seconds &&
             other.duration_ms == spike.duration_ms;
    });
    if (known || !spike.event.starts_with(event_prefix)) continue;
    longest = std::max(longest, static_cast<double>(spike.duration_ms) / 1e3);
  }
  return longest;
}

}  // namespace cowbell::agent
