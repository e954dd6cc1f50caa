#pragma once

// A process's control groups, version 1 or 2, with their ancestors, whose limits also bind it. The
// server's guard and the agent's forecast both read them here, and so agree on what is left.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell {

struct CgroupMemory {
  // The lower of memory.max and memory.high. Passing the second kills nothing, but all but stops
  // the server.
  int64_t limit_bytes = 0;
  // The limit, less what is charged and cannot simply be dropped as clean page cache can.
  int64_t headroom_bytes = 0;
  // Page cache that can be dropped once the disk has taken it.
  int64_t dirty_bytes = 0;
  // By memory.oom.group: at this limit the kernel kills the server along with its child.
  bool kills_together = false;
  std::string path;
};

class Cgroup {
 public:
  Cgroup() = default;
  // `root` holds /proc and /sys. `membership` is the text of /proc/PID/cgroup.
  Cgroup(const std::string& root, std::string_view membership);

  // Of each group that has a limit, the innermost first.
  std::vector<CgroupMemory> memory_limits() const;
  // Of the one with the least headroom.
  std::optional<CgroupMemory> memory() const;
  // As CgroupMemory::kills_together, for when the host runs out.
  bool kills_together() const;
  // Anonymous memory charged to the process's own group. Unlike RSS, it includes the unmapped
  // parts of split huge pages.
  std::optional<int64_t> anonymous_bytes() const;
  // Nothing if no group has a CPU limit.
  std::optional<int64_t> throttled_us() const;
  std::optional<double> cpu_limit() const;  // The lowest, in cores.

 private:
  struct Hierarchy {
    static Hierarchy find(const std::string& root, std::string_view membership,
                          std::string_view controller);

    bool unified = true;
    std::string mount;
    std::vector<std::string> paths;  // Below the mount. The process's own is first, and "" last.
  };

  std::optional<CgroupMemory> memory_of(const std::string& path) const;
  bool has_oom_group(const std::string& path) const;

  Hierarchy memory_;
  Hierarchy cpu_;
};

}  // namespace cowbell
