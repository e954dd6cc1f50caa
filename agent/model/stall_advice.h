#pragma once

#include <string_view>

#include "agent/model/records.h"

namespace cowbell::agent {

// The next step, in a sentence or two. docs/stalls.md says more.
std::string_view advice_for(const StallRecord& stall);

}  // namespace cowbell::agent
