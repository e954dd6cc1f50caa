#pragma once

// The host's knobs. `root` is the folder that holds proc, sys and etc: "" on a real host.

#include <string>

#include "agent/tuner/knobs.h"

namespace cowbell::agent {

Result<std::string> read_host_knob(const std::string& root, const Knob& knob);
Status write_host_knob(const std::string& root, const Knob& knob, const std::string& value);
// Says why this process could not write it.
Status may_write_host_knob(const std::string& root, const Knob& knob);
// What an operator would type instead.
std::string host_command(const Knob& knob, const std::string& value);

// Has the value set again at each boot, by a file of its own in sysctl.d or tmpfiles.d.
Status persist_host_knob(const std::string& root, const Knob& knob, const std::string& value);
Status unpersist_host_knob(const std::string& root, const Knob& knob);

std::string read_boot_id(const std::string& root);

}  // namespace cowbell::agent
