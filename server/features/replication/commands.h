#pragma once

namespace cowbell {

class Clock;
class CommandTable;
class CrashRecovery;
class Replication;
struct RoleStatus;

void add_replication_commands(CommandTable& table, Replication& replication,
                              CrashRecovery& recovery, const RoleStatus& role, const Clock& clock);

}  // namespace cowbell
