#pragma once

// The read-only JSON under /api/v1, which docs/agent.md describes.

#include <optional>
#include <string>
#include <string_view>

#include "agent/outputs/exposition.h"

namespace cowbell::agent {

struct ApiQuery {
  std::string target;       // Empty for all.
  size_t limit = SIZE_MAX;  // Of each target's newest records.
};

// Nothing if there is no such path, or no such target.
std::optional<std::string> api_answer(const Exposition& exposition, const std::string& path,
                                      const ApiQuery& query);

}  // namespace cowbell::agent
