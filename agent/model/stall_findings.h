#pragma once

#include <vector>

#include "agent/model/findings.h"

namespace cowbell::agent {

// Adds a finding for each cause that has stalled the server in the last hour.
void examine_stalls(const TargetState& state, int64_t now_unix_ms, std::vector<Finding>& findings);

}  // namespace cowbell::agent
