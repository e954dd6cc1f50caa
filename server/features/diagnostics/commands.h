#pragma once

namespace cowbell {

class CommandTable;
class LatencyMonitor;
class Monitors;
class SlowLog;

void add_diagnostics_commands(CommandTable& table, SlowLog& slow_log, LatencyMonitor& latency,
                              Monitors& monitors);

}  // namespace cowbell
