#include "agent/sources/cgroup.h"

#include <algorithm>

#include "agent/sources/split.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

// Version 1 writes "no limit" as a number near INT64_MAX.
constexpr int64_t kNoMemoryLimit = int64_t{1} << 62;

std::vector<std::string> folder_and_ancestors(const std::string& mount, std::string_view path) {
  // A group outside the agent's cgroup namespace cannot be read.
  if (path.starts_with("/..")) return {};
  std::vector<std::string> folders{mount};
  for (const std::string_view name : split_at(path, "/")) {
    folders.push_back(folders.back() + "/" + std::string(name));
  }
  std::reverse(folders.begin(), folders.end());
  return folders;
}

}  // namespace

Cgroup::Cgroup(const std::string& root, std::string_view membership) {
  const std::string mount = root + "/sys/fs/cgroup";
  for (const std::string_view line : split_at(membership, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view path = line.substr(second + 1);
    const auto controllers = split_at(line.substr(first + 1, second - first - 1), ",");
    const auto take = [&](Hierarchy& hierarchy, const std::string& controller) {
      if (std::find(controllers.begin(), controllers.end(), controller) != controllers.end()) {
        hierarchy = {false, folder_and_ancestors(mount + "/" + controller, path)};
      } else if (controllers.empty() && hierarchy.unified) {
        hierarchy.folders = folder_and_ancestors(mount, path);
      }
    };
    take(memory_, "memory");
    take(cpu_, "cpu");
  }
}

std::optional<CgroupMemory> Cgroup::memory() const {
  const bool unified = memory_.unified;
  std::optional<CgroupMemory> tightest;
  for (const std::string& folder : memory_.folders) {
    const auto limit = read_number(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
    if (!limit || *limit >= kNoMemoryLimit) continue;
    const auto used =
        read_number(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes"));
    if (!used) continue;
    const std::string stat = read_file(folder + "/memory.stat").value_or("");
    const auto figure = [&](const char* in_v2, const char* in_v1) {
      return number_after(stat, unified ? in_v2 : in_v1).value_or(0);
    };
    const int64_t clean = figure("active_file ", "total_active_file ") +
                          figure("inactive_file ", "total_inactive_file ") -
                          figure("file_dirty ", "total_dirty ") -
                          figure("file_writeback ", "total_writeback ");
    const int64_t headroom =
        std::clamp<int64_t>(*limit - *used + std::max<int64_t>(0, clean), 0, *limit);
    if (!tightest || headroom < tightest->headroom_bytes) tightest = {*limit, headroom};
  }
  return tightest;
}

std::optional<int64_t> Cgroup::anonymous_bytes() const {
  if (memory_.folders.empty()) return std::nullopt;
  return number_after(read_file(memory_.folders.front() + "/memory.stat").value_or(""),
                      memory_.unified ? "anon " : "total_rss ");
}

std::optional<int64_t> Cgroup::throttled_us() const {
  std::optional<int64_t> total;
  for (const std::string& folder : cpu_.folders) {
    const auto quota = read_number(folder + (cpu_.unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
    if (quota.value_or(0) <= 0) continue;
    const auto throttled = number_after(read_file(folder + "/cpu.stat").value_or(""),
                                        cpu_.unified ? "throttled_usec " : "throttled_time ");
    if (throttled) total = total.value_or(0) + *throttled / (cpu_.unified ? 1 : 1000);
  }
  return total;
}

}  // namespace cowbell::agent
