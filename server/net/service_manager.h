#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "common/worker.h"

namespace cowbell {

class Clock;

// Tells systemd how the server is. Outside a unit it does nothing. A worker sends the messages,
// since sending waits while systemd is behind with its reading.
class ServiceManager {
 public:
  explicit ServiceManager(const Clock& clock);

  bool is_supervised() const { return sender_ != nullptr; }

  void loading();
  void ready();
  // A shutdown's last steps have begun. One of the next two follows.
  void saving();
  void not_stopping(std::string_view reason);
  // From this on systemd will kill the server if it stays. It waits a moment for the message to go.
  void stopping();
  // systemd has asked for a stop, and its clock is running.
  void extend_until_exit() { is_awaited_ = true; }
  // Cheap enough for every turn. While starting or stopping it also extends the time allowed.
  void alive();

 private:
  void send(std::string message);

  const Clock& clock_;
  int64_t interval_us_ = 1'000'000;
  int64_t next_us_ = 0;
  bool is_serving_ = false;
  bool is_awaited_ = false;
  bool was_ready_ = false;
  std::atomic<int> unsent_ = 0;
  std::unique_ptr<Worker> sender_;
};

}  // namespace cowbell
