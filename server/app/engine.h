#pragma once

// A whole server but for its sockets.

#include <cstdint>
#include <memory>
#include <string>

#include "common/result.h"
#include "server/core/status.h"
#include "server/features/persistence/storage.h"

namespace cowbell {

class Clients;
class Clock;
class Config;
class Dispatcher;
class Host;
class Keyspace;
class Persistence;
class Shutdown;
struct ServerStats;
struct Settings;

// What a server takes from the world, and a test replaces.
struct Environment {
  const Clock& clock;
  Host& host;
  Worker& lazy_free_worker;
  Worker& huge_page_worker;
  Storage storage;
  uint64_t seed;
  uint64_t hash_secret;
  std::string kernel_root;             // The folder that holds /proc and /sys: "" on a real host.
  size_t address_bytes_set_aside = 0;  // Of `ulimit -v`, which the heap must leave to others.
};

class Engine {
 public:
  Engine(Config& config, Settings& settings, const Environment& environment);
  ~Engine();

  // Reads the files that the settings name, the stored data last.
  Status start();

  // After a turn's commands: ticks if it is time, and does a slice of the upkeep. Returns how many
  // microseconds may pass before it is called again.
  int64_t run_upkeep();
  // `hz` times a second, but not during a load or a script.
  void tick();
  // After each turn's commands and before its replies are sent, during a load or a script too.
  void end_turn();

  // What the event loop drives.
  const Keyspace& keyspace() const;
  const ServerStatus& status() const;
  ServerStats& stats() const;
  Clients& clients() const;
  Dispatcher& dispatcher() const;
  Shutdown& shutdown() const;

  Persistence& persistence() const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace cowbell
