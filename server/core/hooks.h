#pragma once

#include <functional>
#include <vector>

namespace cowbell {

struct Client;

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

// Moments in a server's life. Its parts sign up as they are constructed.
struct Hooks {
  Hook<Client&> client_connected;
  // On RESET, and just before client_gone: drop subscriptions, transactions and the like.
  Hook<Client&> client_reset;
  Hook<Client&> client_gone;
  // `hz` times a second, but not during a load or a script.
  Hook<> tick;
  // After each turn's commands and before its replies are sent, during a load or a script too.
  Hook<> turn_end;
  Hook<> child_exited;
  Hook<> stats_reset;
};

}  // namespace cowbell
