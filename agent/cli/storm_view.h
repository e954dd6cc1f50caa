#pragma once

#include <string>

#include "agent/model/record_json.h"

namespace cowbell::agent {

// A storm, as /api/v1/storms gives it, for `cowbell report`.
std::string storm_text(const Json& storm);

}  // namespace cowbell::agent
