#pragma once

// Tells when a child has to go, so that the kernel need not kill for memory.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/cgroup.h"

namespace cowbell {

class MemoryGuard {
 public:
  // Finds this process's memory cgroup and those above it. `root` holds /proc and /sys.
  explicit MemoryGuard(const std::string& root);

  // Why the child must go now, if it must. Call it every few milliseconds: the margin that it
  // keeps grows with the speed at which memory went between calls.
  std::optional<std::string> check();

 private:
  // The host, or a cgroup that has a limit.
  struct Scope {
    std::string name;
    int64_t limit;
    int64_t left;
    bool kills_together;
  };
  struct Trend {
    int64_t last_used;
    int64_t recent_growth = 0;  // For each call.
  };

  std::optional<std::string> judge(const Scope& scope);

  std::string root_;
  Cgroup cgroup_;
  bool host_kills_together_;
  std::map<std::string, Trend> trends_;  // By the scope's name.
};

}  // namespace cowbell
