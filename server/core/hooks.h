#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "common/text.h"

namespace cowbell {

struct Client;
struct KnownCommand;

template <typename... Parameters>
class Hook {
 public:
  void add(std::function<void(Parameters...)> listener) {
    listeners_.push_back(std::move(listener));
  }
  void operator()(Parameters... parameters) const {
    for (const auto& listener : listeners_) listener(parameters...);
  }

 private:
  std::vector<std::function<void(Parameters...)>> listeners_;
};

// Events that several parts react to, in no particular order. Periodic work is not among them: it
// is listed in app/engine.cc.
struct Hooks {
  Hook<Client&> client_connected;
  // On RESET, and just before client_gone: drop subscriptions, transactions and the like.
  Hook<Client&> client_reset;
  Hook<Client&> client_gone;
  // After a command that took a millisecond or more, or reached slowlog-log-slower-than.
  Hook<const KnownCommand&, Arguments, int64_t /*microseconds*/> slow_command;
  // After a client's command whose request or reply may be past its commandlog-...-larger-than.
  Hook<const KnownCommand&, Arguments, size_t /*reply_bytes*/> large_command;
  Hook<> flushed_all;  // After FLUSHALL.
  // Before the data is replaced as a whole, by a full sync, a restore or a reload.
  Hook<> data_replaced;
  Hook<> stats_reset;  // CONFIG RESETSTAT.
};

}  // namespace cowbell
