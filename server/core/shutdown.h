#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace cowbell {

class Blocking;
class Clients;
class Host;
struct Client;
struct LoadStatus;
struct ScriptStatus;

struct ShutdownRequest {
  std::optional<bool> save;  // By default, if there are save rules.
  bool now = false;          // Do not wait for replicas.
  bool force = false;        // Stop even if a step fails.
};

// Something worth waiting for before stopping.
class ShutdownDelay {
 public:
  virtual ~ShutdownDelay() = default;
  // Returns whether there is anything to wait for. If so, end_delay() follows.
  virtual bool begin_delay() = 0;
  virtual bool delay_is_over() = 0;
  virtual void end_delay() = 0;
};

class Shutdown {
 public:
  Shutdown(Host& host, const LoadStatus& load_status, const ScriptStatus& script_status,
           Clients& clients, Blocking& blocking);

  // A step that fails keeps the server running, since stopping would lose data.
  void add_step(std::function<Status(const ShutdownRequest&)> step) {
    steps_.push_back(std::move(step));
  }
  void set_delay(ShutdownDelay& delay) { delay_ = &delay; }

  // Stops, after any delay. `client`, if there is one, is answered only if that fails.
  void begin(const ShutdownRequest& request, Client* client);
  // Stops if the delay is over.
  void tick();
  // False if no shutdown is being delayed.
  bool abort();
  // Runs the steps and ends the loop.
  Status stop(const ShutdownRequest& request);
  // A load or a script that sees this should give up.
  bool stopped() const { return stopped_; }
  // Why the latest stop failed.
  const std::string& failure() const { return failure_; }

 private:
  void finish(bool stops);

  Host& host_;
  const LoadStatus& load_status_;
  const ScriptStatus& script_status_;
  Clients& clients_;
  Blocking& blocking_;
  std::vector<std::function<Status(const ShutdownRequest&)>> steps_;
  ShutdownDelay* delay_ = nullptr;
  std::optional<ShutdownRequest> delayed_;
  std::vector<uint64_t> waiting_clients_;
  std::string failure_;
  bool stopped_ = false;
};

}  // namespace cowbell
