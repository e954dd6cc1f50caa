#include "server/features/persistence/memory_guard.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/kernel.h"
#include "common/text.h"

namespace cowbell {
namespace {

constexpr int64_t kLeastMemoryMargin = int64_t{8} << 20;
constexpr int64_t kMostRestingMargin = int64_t{128} << 20;
// Enough for the watcher to be scheduled late and for the child to die.
constexpr int64_t kChecksOfGrowthKept = 12;

// Where the child can die alone, a late guard loses only the save, which was lost anyway. Where it
// cannot, the margin must also last through a burst that begins between two checks.
int64_t memory_margin(int64_t limit, int64_t recent_growth, bool kills_together) {
  const int64_t resting =
      std::clamp(limit / (kills_together ? 12 : 50), kLeastMemoryMargin, kMostRestingMargin);
  return resting + std::min(recent_growth * kChecksOfGrowthKept, limit / 8);
}

}  // namespace

MemoryGuard::MemoryGuard(const std::string& root)
    : root_(root),
      cgroup_(root, read_file(root + "/proc/self/cgroup").value_or("")),
      host_kills_together_(cgroup_.kills_together()) {}

std::optional<std::string> MemoryGuard::check() {
  for (const CgroupMemory& group : cgroup_.memory_limits()) {
    // The kernel nearly always waits for the disk before it kills, but the server must not bet its
    // life on that.
    const int64_t left = group.headroom_bytes + (group.kills_together ? 0 : group.dirty_bytes);
    if (auto reason =
            judge({"cgroup " + group.path, group.limit_bytes, left, group.kills_together}))
      return reason;
  }
  const std::optional<HostMemory> host = HostMemory::read(root_);
  if (!host) return std::nullopt;
  return judge({"the host", host->total_bytes + host->swap_bytes,
                host->available_bytes + host->free_swap_bytes, host_kills_together_});
}

std::optional<std::string> MemoryGuard::judge(const Scope& scope) {
  const int64_t used = scope.limit - scope.left;
  Trend& trend = trends_.try_emplace(scope.name, Trend{used}).first->second;
  trend = {used, std::max(used - trend.last_used, trend.recent_growth * 7 / 8)};
  if (scope.left >= memory_margin(scope.limit, trend.recent_growth, scope.kills_together)) {
    return std::nullopt;
  }
  return fmt::format("{} has only {} of its {} of memory left", scope.name, human_bytes(scope.left),
                     human_bytes(scope.limit));
}

}  // namespace cowbell
