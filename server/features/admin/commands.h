#pragma once

namespace cowbell {

class Acl;
class Clock;
class CommandTable;
class Config;
class DataSwap;
class Expirer;
class FirstBaseWaits;
class Info;
class Shutdown;
class Transactions;
struct Hooks;
struct LoadStatus;
struct ScriptStatus;

void add_cluster_commands(CommandTable& table);
void add_command_commands(CommandTable& table);
void add_config_commands(CommandTable& table, Config& config, const Acl& acl, const Hooks& hooks,
                         FirstBaseWaits& first_base);
void add_debug_commands(CommandTable& table, DataSwap& data_swap, const LoadStatus& load_status,
                        Expirer& expirer, Transactions& transactions);
void add_server_commands(CommandTable& table, const Clock& clock, const Info& info,
                         Shutdown& shutdown, const ScriptStatus& script_status);

}  // namespace cowbell
