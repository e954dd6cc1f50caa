#pragma once

#include <cstdint>
#include <string>

#include "agent/model/target_state.h"

namespace cowbell::agent {

// The answer of /api/v1/timeline, which docs/status-page.md describes.
std::string timeline_json(const TargetState& state, int64_t from_unix_ms, int64_t to_unix_ms,
                          int64_t now_unix_ms);

}  // namespace cowbell::agent
