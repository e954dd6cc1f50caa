#pragma once

namespace cowbell {

class Acl;
class Clock;
class CommandTable;
class Config;
class Expirer;
class Info;
class Persistence;
class Shutdown;
class Transactions;
struct Hooks;
struct LoadStatus;
struct ScriptStatus;

void add_cluster_commands(CommandTable& table);
void add_command_commands(CommandTable& table);
void add_config_commands(CommandTable& table, Config& config, const Acl& acl, const Hooks& hooks);
void add_debug_commands(CommandTable& table, Persistence& persistence,
                        const LoadStatus& load_status, Expirer& expirer,
                        Transactions& transactions);
void add_server_commands(CommandTable& table, const Clock& clock, const Info& info,
                         Shutdown& shutdown, const ScriptStatus& script_status);

}  // namespace cowbell
