#pragma once

namespace cowbell {

class CommandTable;
class HotKeys;
class LatencyMonitor;
class Monitors;
class SlowLog;

void add_diagnostics_commands(CommandTable& table, SlowLog& slow_log, LatencyMonitor& latency,
                              Monitors& monitors);
void add_hot_keys_commands(CommandTable& table, HotKeys& hot_keys);

}  // namespace cowbell
