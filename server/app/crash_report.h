#pragma once

namespace cowbell {

struct CallStack;
struct ProcessSettings;

// From now on a fatal signal logs a stack trace and the name of the running command, never its
// arguments, and then ends the process as it would have. Call it on the command thread.
void report_crashes(const ProcessSettings& settings, const CallStack& calls);

}  // namespace cowbell
