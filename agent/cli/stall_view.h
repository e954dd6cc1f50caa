#pragma once

// One stall of the API, as `cowbell report` shows it.

#include <string>

#include "agent/model/record_json.h"
#include "common/result.h"

namespace cowbell::agent {

// Its cause, its split of time, its leading stacks and its advice.
std::string stall_text(const Json& stall);
// An SVG image; fails if the stall has no stacks.
Result<std::string> stall_flame_graph(const Json& stall);

}  // namespace cowbell::agent
