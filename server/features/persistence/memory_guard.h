#pragma once

// Tells when a child has to go, so that the kernel need not kill for memory.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
    std::string folder;  // Empty for the host.
    bool is_v1 = false;
    int64_t limit = 0;
    std::optional<int64_t> last_used;
    int64_t recent_growth = 0;  // For each call.
  };

  void find_cgroups();
  void add_with_ancestors(const std::string& mount, std::string path, bool is_v1);
  std::optional<std::string> check_host(Scope& host) const;
  static std::optional<std::string> check_cgroup(Scope& cgroup);
  static int64_t margin_for(Scope& scope, int64_t used);

  std::string root_;
  std::vector<Scope> scopes_;
};

}  // namespace cowbell
