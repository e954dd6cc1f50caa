#pragma once

// INFO's fields on the process, its clients and their traffic.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace cowbell {

class Blocking;
class Clients;
class Clock;
class CommandTable;
class Config;
class Info;
class InfoText;
class Keyspace;
class Ticker;
struct Hooks;
struct ServerStats;
struct Settings;

class ServerInfo {
 public:
  ServerInfo(const Clock& clock, const Config& config, const Settings& settings, Keyspace& keyspace,
             ServerStats& stats, const Ticker& ticker, const CommandTable& commands,
             const Clients& clients, const Blocking& blocking, Hooks& hooks, Info& info);

  void tick() { recent_[ticks_++ % recent_.size()] = totals(); }

 private:
  struct Totals {
    int64_t at_us = 0;
    uint64_t commands = 0;
    uint64_t input_bytes = 0;
    uint64_t output_bytes = 0;
  };

  Totals totals() const;
  void reset();
  void write_server(InfoText& text) const;
  void write_clients(InfoText& text) const;
  void write_traffic(InfoText& text) const;

  const Clock& clock_;
  const Config& config_;
  const Settings& settings_;
  Keyspace& keyspace_;
  ServerStats& stats_;
  const Ticker& ticker_;
  const CommandTable& commands_;
  const Clients& clients_;
  const Blocking& blocking_;
  int64_t started_unix_ms_;
  std::string run_id_;
  // One for each of the latest ticks, from which the instantaneous rates come.
  std::array<Totals, 16> recent_;
  size_t ticks_ = 0;
};

}  // namespace cowbell
