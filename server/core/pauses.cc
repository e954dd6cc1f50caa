#include "server/core/pauses.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "server/core/clients.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Pauses::Pauses(const Clock& clock, Keyspace& keyspace, Clients& clients)
    : clock_(clock), keyspace_(keyspace), clients_(clients) {}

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

void Pauses::set_importing(bool importing) {
  importing_ = importing;
  update();
}

void Pauses::update() {
  const int64_t now_ms = clock_.unix_ms();
  PauseScope widest = PauseScope::kNone;
  for (Pause& pause : by_purpose_) {
    if (pause.until_unix_ms <= now_ms) pause = {};
    widest = std::max(widest, pause.scope);
  }
  keyspace_.hold_deletions(widest != PauseScope::kNone || importing_);
  if (widest < std::exchange(scope_, widest)) clients_.resume_postponed();
}

}  // namespace cowbell
