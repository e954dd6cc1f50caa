#pragma once

// Turns SIGTERM and SIGINT into a shutdown.
//
// systemd sends SIGTERM once, and kills the server if it is still there when the time is up. So
// under systemd a stop that fails is tried again, and more time is asked for until one succeeds.

#include <cstdint>
#include <optional>

#include "common/descriptor.h"

namespace cowbell {

class Clock;
class Poller;
class ServiceManager;
class Shutdown;
struct ProcessSettings;

class StopSignals {
 public:
  // Takes over SIGTERM, SIGINT and SIGCHLD.
  StopSignals(const Clock& clock, const ProcessSettings& settings, Poller& poller,
              ServiceManager& service_manager);

  // Begins a shutdown if a signal has come, or if it is time to try again.
  void act(Shutdown& shutdown);
  // Call these two around any shutdown's last steps, the second only if one fails.
  void on_attempt();
  void on_failure();

 private:
  void read_signals();

  const Clock& clock_;
  const ProcessSettings& settings_;
  ServiceManager& service_manager_;
  Descriptor signals_;
  int pending_signal_ = 0;
  bool must_stop_ = false;  // The service manager is waiting for it.
  int64_t attempt_began_ms_ = 0;
  int64_t back_off_ms_ = 1000;
  std::optional<int64_t> retry_at_ms_;
};

}  // namespace cowbell
