#pragma once

// The parts of a server, as commands and the parts themselves reach each other. Engine owns them.
// Only declarations are here, so a file depends on just the parts that it includes.

namespace cowbell {

class Acl;
class Blocking;
class ChangeFeed;
class Clients;
class Clock;
class CommandTable;
class Config;
class Dispatcher;
class Evictor;
class Expirer;
class Host;
class HugePages;
class Info;
class Keyspace;
class LatencyMonitor;
class Monitors;
class Pauses;
class Persistence;
class Scripts;
class PubSub;
class Replication;
class Shutdown;
class SlowLog;
class Tracking;
class Transactions;
class Upkeep;
struct Hooks;
struct ServerState;
struct ServerStats;
struct Settings;
struct WriteLog;

struct Services {
  const Clock& clock;
  Host& host;
  Config& config;
  Settings& settings;
  ServerState& state;
  ServerStats& stats;
  Hooks& hooks;
  WriteLog& write_log;
  Info& info;
  HugePages& huge_pages;
  Keyspace& keyspace;
  Evictor& evictor;
  Expirer& expirer;
  CommandTable& commands;
  Clients& clients;
  ChangeFeed& changes;
  Transactions& transactions;
  Blocking& blocking;
  Dispatcher& dispatcher;
  Shutdown& shutdown;
  Upkeep& upkeep;
  Pauses& pauses;
  PubSub& pubsub;
  Tracking& tracking;
  Acl& acl;
  SlowLog& slow_log;
  LatencyMonitor& latency;
  Monitors& monitors;
  Persistence& persistence;
  Replication& replication;
  Scripts& scripts;
};

}  // namespace cowbell
