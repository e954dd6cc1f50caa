#include "agent/model/records.h"

#include <fmt/core.h>

namespace cowbell::agent {

std::string record_id(std::string_view target, int64_t started_unix_ms) {
  // FNV-1a, which unlike std::hash is the same in every build.
  uint64_t hash = 14695981039346656037U;
  for (const char character : fmt::format("{} {}", started_unix_ms, target)) {
    hash = (hash ^ static_cast<unsigned char>(character)) * 1099511628211U;
  }
  return fmt::format("{:012x}", hash >> 16);
}

}  // namespace cowbell::agent
