#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "server/base/result.h"
#include "server/commands/services.h"

namespace cowbell {

struct ShutdownRequest {
  std::optional<bool> save;  // By default, if there are save rules.
  bool now = false;          // Do not wait for replicas.
  bool force = false;        // Stop even if a step fails.
};

class Shutdown {
 public:
  explicit Shutdown(Services& services) : services_(services) {}

  // A step that fails keeps the server running, since stopping would lose data.
  void add_step(std::function<Status(const ShutdownRequest&)> step) { steps_.push_back(std::move(step)); }
  // Runs the steps and ends the loop.
  Status stop(const ShutdownRequest& request);
  // A load or a script that sees this should give up.
  bool stopped() const { return stopped_; }

 private:
  Services& services_;
  std::vector<std::function<Status(const ShutdownRequest&)>> steps_;
  bool stopped_ = false;
};

}  // namespace cowbell
