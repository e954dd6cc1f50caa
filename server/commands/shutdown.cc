#include "server/commands/shutdown.h"

#include "server/base/log.h"
#include "server/commands/host.h"

namespace cowbell {

Status Shutdown::stop(const ShutdownRequest& request) {
  if (stopped_) return {};
  for (const auto& step : steps_) {
    const Status done = step(request);
    if (done) continue;
    log::warning("{}: {}", request.force ? "Stopping despite an error" : "Not stopping", done.error().message);
    if (!request.force) return done;
  }
  stopped_ = true;
  services_.host.stop();
  return {};
}

}  // namespace cowbell
