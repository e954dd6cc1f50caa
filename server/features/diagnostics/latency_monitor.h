#pragma once

// What LATENCY reports, and INFO's figures for each command.

#include <deque>
#include <map>
#include <string>

#include "server/core/services.h"

namespace cowbell {

class InfoText;

class LatencyMonitor {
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

  explicit LatencyMonitor(Services& services);

  // Something, such as "fork", held up the command thread. Kept if latency-monitor-threshold says
  // so.
  void record(std::string_view event, int64_t microseconds);
  Histories& histories() { return histories_; }

 private:
  void write_command_stats(InfoText& text) const;
  void write_percentiles(InfoText& text) const;

  Services& services_;
  Histories histories_;
};

}  // namespace cowbell
