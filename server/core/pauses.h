#pragma once

// Holds clients' commands back. While any pause lasts, nothing expires or is evicted either, so the
// replication offset stands still.

#include <array>
#include <cstdint>

namespace cowbell {

class Clients;
class Clock;
class Keyspace;

enum class PauseScope : uint8_t { kNone, kWrites, kAll };

class Pauses {
 public:
  // Each has its own pause, so that CLIENT UNPAUSE cannot end a failover's.
  enum class Purpose : uint8_t { kClientPause, kFailover, kShutdown, kRestore };

  Pauses(const Clock& clock, Keyspace& keyspace, Clients& clients);

  // A second call for one purpose can only widen or lengthen its pause.
  void pause(Purpose purpose, PauseScope scope, int64_t until_unix_ms = INT64_MAX);
  void resume(Purpose purpose);
  // Under import-mode nothing expires or is evicted, although clients go on.
  void set_importing(bool importing);
  bool importing() const { return importing_; }

  // The widest pause in force.
  PauseScope scope() const { return scope_; }
  // Ends the pauses whose time is up.
  void end_turn() {
    if (scope_ != PauseScope::kNone) update();
  }

 private:
  struct Pause {
    PauseScope scope = PauseScope::kNone;
    int64_t until_unix_ms = 0;
  };

  void update();

  const Clock& clock_;
  Keyspace& keyspace_;
  Clients& clients_;
  std::array<Pause, 4> by_purpose_;
  PauseScope scope_ = PauseScope::kNone;
  bool importing_ = false;
};

}  // namespace cowbell
