#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell::agent {

struct CgroupMemory {
  int64_t limit_bytes = 0;
  // The limit, less what is charged and cannot simply be dropped as clean page cache can.
  int64_t headroom_bytes = 0;
};

// A process's control groups, version 1 or 2, with their ancestors, whose limits also bind it.
class Cgroup {
 public:
  Cgroup() = default;
  // `membership` is the text of /proc/PID/cgroup.
  Cgroup(const std::string& root, std::string_view membership);

  // Of the group with the least headroom. Nothing if none has a limit.
  std::optional<CgroupMemory> memory() const;
  // Anonymous memory charged to the process's own group. Unlike RSS, it includes the unmapped
  // parts of split huge pages.
  std::optional<int64_t> anonymous_bytes() const;
  // Nothing if no group has a CPU limit.
  std::optional<int64_t> throttled_us() const;

 private:
  struct Hierarchy {
    bool unified = true;
    std::vector<std::string> folders;  // The process's own first.
  };

  Hierarchy memory_;
  Hierarchy cpu_;
};

}  // namespace cowbell::agent
