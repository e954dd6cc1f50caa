#pragma once

#include <cstdint>

namespace cowbell {

class Clock;

// Tells systemd how the server is. Outside a unit it does nothing.
class ServiceManager {
 public:
  explicit ServiceManager(const Clock& clock);

  bool is_supervised() const { return supervised_; }
  void loading();
  void ready();
  void stopping();
  // Cheap enough for every turn. While starting or stopping it also extends the time allowed.
  void alive();

 private:
  const Clock& clock_;
  int64_t interval_us_ = 1'000'000;
  int64_t next_us_ = 0;
  bool supervised_;
  bool settled_ = false;
};

}  // namespace cowbell
