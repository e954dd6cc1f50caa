#include "server/core/pauses.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "server/core/clients.h"
#include "server/core/hooks.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Pauses::Pauses(Services& services) : services_(services) {
  services.hooks.turn_end.add([this] {
    if (services_.state.paused != PauseScope::kNone) update();
  });
}

void Pauses::pause(Purpose purpose, PauseScope scope, int64_t until_unix_ms) {
  update();
  Pause& pause = by_purpose_[size_t(purpose)];
  pause = {std::max(pause.scope, scope), std::max(pause.until_unix_ms, until_unix_ms)};
  update();
}

void Pauses::resume(Purpose purpose) {
  by_purpose_[size_t(purpose)] = {};
  update();
}

void Pauses::update() {
  const int64_t now_ms = services_.clock.unix_ms();
  PauseScope widest = PauseScope::kNone;
  for (Pause& pause : by_purpose_) {
    if (pause.until_unix_ms <= now_ms) pause = {};
    widest = std::max(widest, pause.scope);
  }
  services_.keyspace.hold_deletions(widest != PauseScope::kNone);
  if (widest < std::exchange(services_.state.paused, widest)) services_.clients.resume_postponed();
}

}  // namespace cowbell
