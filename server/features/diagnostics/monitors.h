#pragma once

#include <vector>

#include "common/text.h"
#include "server/core/observers.h"

namespace cowbell {

class Clock;
class CommandObservers;
class Config;
struct CallStack;
struct Client;
struct Hooks;
struct KnownCommand;
struct LoadStatus;

// The clients that have sent MONITOR.
class Monitors final : public CommandObserver {
 public:
  Monitors(const Clock& clock, const Config& config, const LoadStatus& load_status,
           const CallStack& calls, CommandObservers& observers, Hooks& hooks);

  void add(Client& client);

  void before_script(const Client& client, const KnownCommand& command, Arguments words) override {
    show(client, command, words);
  }
  void after_command(const Client& client, const KnownCommand& command, Arguments words,
                     bool retried) override;

 private:
  void show(const Client& client, const KnownCommand& command, Arguments words) const;

  const Clock& clock_;
  const Config& config_;
  const LoadStatus& load_status_;
  const CallStack& calls_;
  CommandObservers& observers_;
  std::vector<Client*> clients_;
};

}  // namespace cowbell
