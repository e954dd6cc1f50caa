#pragma once

#include "agent/daemon/settings.h"

namespace cowbell::agent {

// Watches and serves until SIGTERM or SIGINT.
Status run_daemon(const Settings& settings);

}  // namespace cowbell::agent
