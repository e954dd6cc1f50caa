#pragma once

#include "agent/model/findings.h"

namespace cowbell::agent {

// The latest storm, and what more memory would gain. Requires a poll.
void examine_eviction(const TargetState& state, int64_t now_unix_ms,
                      std::vector<Finding>& findings);

}  // namespace cowbell::agent
