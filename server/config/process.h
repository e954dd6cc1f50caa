#pragma once

// The settings that concern the process and not the server in it.

#include "common/result.h"
#include "server/config/admin_settings.h"

namespace cowbell {

// Enters `dir`, opens the log, becomes a daemon if asked to, and writes the pid file. It may fork,
// so call it before any thread is started.
Status start_process(ProcessSettings& settings);
// Removes the pid file.
void finish_process(const ProcessSettings& settings);

// Makes `dir` the working directory, and absolute.
Status enter_directory(ProcessSettings& settings);

}  // namespace cowbell
