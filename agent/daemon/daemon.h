#pragma once

#include <functional>

#include "agent/daemon/settings.h"

namespace cowbell::agent {

// Reads the flags, the file and all that they name, afresh at each call.
using LoadSettings = std::function<Result<Settings>()>;

// Watches and serves until SIGTERM or SIGINT. SIGHUP loads the settings again.
Status run_daemon(const LoadSettings& load);

// Fails as a start or a reload would for a fault in the configuration, and starts nothing.
Status check_configuration(const LoadSettings& load);

}  // namespace cowbell::agent
