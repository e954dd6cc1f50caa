#include "server/features/diagnostics/latency_monitor.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/clock.h"
#include "server/config/settings.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"

namespace cowbell {

LatencyMonitor::LatencyMonitor(const Clock& clock, const CommandSettings& settings,
                               const CommandTable& commands, Hooks& hooks, Info& info)
    : clock_(clock), settings_(settings), commands_(commands) {
  hooks.slow_command.add(
      [this](const KnownCommand& command, Arguments /*words*/, int64_t microseconds) {
        record(command.has(kFast) ? "fast-command" : "command", microseconds);
      });
  info.add(InfoSection::kCommandStats, [this](InfoText& text) { write_command_stats(text); });
  info.add(InfoSection::kLatencyStats, [this](InfoText& text) { write_percentiles(text); });
}

void LatencyMonitor::record(std::string_view event, int64_t microseconds) {
  constexpr size_t kMostSpikes = 160;
  const int64_t threshold = settings_.latency_monitor_threshold;
  const int64_t milliseconds = microseconds / 1000;
  if (threshold == 0 || milliseconds < threshold) return;
  History& history = histories_[std::string(event)];
  const int64_t now = clock_.unix_ms() / 1000;
  if (history.spikes.empty() || history.spikes.back().unix_seconds != now)
    history.spikes.push_back({now, 0});
  history.spikes.back().milliseconds = std::max(history.spikes.back().milliseconds, milliseconds);
  history.worst_ms = std::max(history.worst_ms, milliseconds);
  if (history.spikes.size() > kMostSpikes) history.spikes.pop_front();
}

void LatencyMonitor::write_command_stats(InfoText& text) const {
  for (const KnownCommand& command : commands_.all()) {
    const CommandStats& stats = command.stats;
    if (stats.calls + stats.rejected + stats.failed == 0) continue;
    text.field(
        fmt::format("cmdstat_{}", command.name),
        fmt::format("calls={},usec={},usec_per_call={:.2f},rejected_calls={},failed_calls={}",
                    stats.calls, stats.microseconds,
                    double(stats.microseconds) / double(std::max<uint64_t>(stats.calls, 1)),
                    stats.rejected, stats.failed));
  }
}

void LatencyMonitor::write_percentiles(InfoText& text) const {
  if (!settings_.latency_tracking) return;
  for (const KnownCommand& command : commands_.all()) {
    if (command.stats.durations.empty()) continue;
    std::string figures;
    for (const double percent : settings_.latency_tracking_info_percentiles) {
      figures += fmt::format("{}p{}={}.000", figures.empty() ? "" : ",", percent,
                             command.stats.durations.percentile(percent));
    }
    text.field(fmt::format("latency_percentiles_usec_{}", command.name), figures);
  }
}

}  // namespace cowbell
