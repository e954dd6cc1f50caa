#pragma once

// What LATENCY reports, and INFO's figures for each command.

#include <deque>
#include <map>
#include <string>

#include "server/core/observers.h"

namespace cowbell {

class Clock;
class CommandTable;
class Info;
class InfoText;
struct CommandSettings;
struct Hooks;

class LatencyMonitor final : public LatencyRecorder {
 public:
  struct Spike {
    int64_t unix_seconds;
    int64_t milliseconds;
  };
  struct History {
    std::deque<Spike> spikes;  // The worst of each second, oldest first. Never empty.
    int64_t worst_ms = 0;      // Of all time.
  };
  using Histories = std::map<std::string, History, std::less<>>;

  LatencyMonitor(const Clock& clock, const CommandSettings& settings, const CommandTable& commands,
                 Hooks& hooks, Info& info);

  // Keeps it if it reaches latency-monitor-threshold.
  void record(std::string_view event, int64_t microseconds) override;
  Histories& histories() { return histories_; }

 private:
  void write_command_stats(InfoText& text) const;
  void write_percentiles(InfoText& text) const;

  const Clock& clock_;
  const CommandSettings& settings_;
  const CommandTable& commands_;
  Histories histories_;
};

}  // namespace cowbell
