#pragma once

#include <string>
#include <vector>

#include "common/result.h"

namespace cowbell::agent {

// The names in a folder, without those that begin with a dot.
Result<std::vector<std::string>> names_in(const std::string& folder);

}  // namespace cowbell::agent
