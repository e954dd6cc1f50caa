#pragma once

namespace cowbell {

class Acl;
class Clock;
class CommandTable;
class Config;
class DataSwap;
class Expirer;
class FirstBaseWaits;
class History;
class Info;
class Pauses;
class Shutdown;
class Ticker;
class Transactions;
struct Hooks;
struct CommandSettings;
struct LoadStatus;
struct ScriptStatus;
struct StreamStatus;

void add_cluster_commands(CommandTable& table, const StreamStatus& stream);
void add_module_commands(CommandTable& table);
void add_command_commands(CommandTable& table);
void add_config_commands(CommandTable& table, Config& config, const Acl& acl, const Hooks& hooks,
                         FirstBaseWaits& first_base);
// Has import-mode take effect, now and when it changes.
void follow_import_mode(Config& config, const CommandSettings& settings, Pauses& pauses);
struct DebugParts {
  DataSwap& data_swap;
  const LoadStatus& load_status;
  Expirer& expirer;
  Transactions& transactions;
  Ticker& ticker;
  const Config& config;
  const Acl& acl;
  History& history;
};
void add_debug_commands(CommandTable& table, DebugParts parts);
void add_server_commands(CommandTable& table, const Clock& clock, const Info& info,
                         Shutdown& shutdown, const ScriptStatus& script_status);

}  // namespace cowbell
