#pragma once

namespace cowbell {

class Clock;
class CommandTable;
class Replication;
struct RoleStatus;

void add_replication_commands(CommandTable& table, Replication& replication, const RoleStatus& role,
                              const Clock& clock);

}  // namespace cowbell
