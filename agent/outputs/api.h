#pragma once

// The read-only JSON under /api/v1, which docs/agent.md describes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/outputs/exposition.h"

namespace cowbell::agent {

struct ApiQuery {
  std::string target;       // Empty for all.
  size_t limit = SIZE_MAX;  // Of each target's newest records.
  std::string id;           // Of the one record that is wanted. A save's is its start.
  // The range of a timeline. By default it is the last 15 minutes.
  std::optional<int64_t> from_unix_ms;
  std::optional<int64_t> to_unix_ms;
};

// Nothing if there is no such path, or no such target.
std::optional<std::string> api_answer(const Exposition& exposition, const std::string& path,
                                      const ApiQuery& query);

}  // namespace cowbell::agent
