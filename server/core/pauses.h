#pragma once

// Holds clients' commands back. While any pause lasts, nothing expires or is evicted either, so the
// replication offset stands still.

#include <array>
#include <cstdint>

#include "server/core/server_state.h"
#include "server/core/services.h"

namespace cowbell {

class Pauses {
 public:
  // Each has its own pause, so that CLIENT UNPAUSE cannot end a failover's.
  enum class Purpose : uint8_t { kClientPause, kFailover, kShutdown };

  explicit Pauses(Services& services);

  // A second call for one purpose can only widen or lengthen its pause.
  void pause(Purpose purpose, PauseScope scope, int64_t until_unix_ms = INT64_MAX);
  void resume(Purpose purpose);

 private:
  struct Pause {
    PauseScope scope = PauseScope::kNone;
    int64_t until_unix_ms = 0;
  };

  void update();

  Services& services_;
  std::array<Pause, 3> by_purpose_;
};

}  // namespace cowbell
