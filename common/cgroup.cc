#include "common/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "common/kernel.h"

namespace cowbell {
namespace {

// Version 1 writes "no limit" as a number near INT64_MAX.
constexpr int64_t kNoMemoryLimit = int64_t{1} << 62;

std::vector<std::string_view> split_on(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

bool lists(std::string_view comma_separated, std::string_view name) {
  const auto names = split_on(comma_separated, ',');
  return std::find(names.begin(), names.end(), name) != names.end();
}

// From lines of "id:controllers:path". Version 2's line names no controller.
std::optional<std::string_view> path_under(std::string_view membership,
                                           std::string_view controller) {
  for (const std::string_view line : split_on(membership, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (controllers == controller || lists(controllers, controller)) return line.substr(second + 1);
  }
  return std::nullopt;
}

struct CgroupMount {
  std::string point;
  std::string top;  // The group that it shows. A container is often shown only its own.
};

std::optional<CgroupMount> find_mount(const std::string& root, std::string_view controller,
                                      std::string_view path) {
  const std::string mounts = read_file(root + "/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split_on(mounts, '\n')) {
    // id parent device top mount-point options [tags...] - type source options
    const std::vector<std::string_view> fields = split_on(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool serves = controller.empty() ? type == "cgroup2"
                                           : type == "cgroup" && lists(fields.back(), controller);
    const std::string top(fields[3] == "/" ? "" : fields[3]);
    if (serves && (path == top || path.starts_with(top + "/"))) {
      return CgroupMount{root + std::string(fields[4]), top};
    }
  }
  return std::nullopt;
}

std::string find_own_group(const std::string& folder, int depth) {
  if (depth == 0) {
    const std::string members = "\n" + read_file(folder + "/cgroup.procs").value_or("");
    return members.find("\n" + std::to_string(getpid()) + "\n") != std::string::npos ? folder : "";
  }
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    std::string found = entry.is_directory(ignored) ? find_own_group(entry.path(), depth - 1) : "";
    if (!found.empty()) return found;
  }
  return "";
}

// A reader in a cgroup namespace, as in a pod, is told of other groups as "/../../NAME". With the
// host's hierarchy at `mount`, the kernel says how far above the reader that begins but not by
// which names, so the reader looks for itself there, once. Empty if that fails.
std::string path_from_top(const std::string& root, const std::string& mount,
                          std::string_view path) {
  static std::mutex mutex;
  static std::map<std::string, std::string> own_groups;
  const std::lock_guard lock(mutex);
  const auto [own, is_new] = own_groups.try_emplace(mount);
  const std::string mounts = is_new ? read_file(root + "/proc/self/mountinfo").value_or("") : "";
  for (const std::string_view line : split_on(mounts, '\n')) {
    const std::vector<std::string_view> fields = split_on(line, ' ');
    if (fields.size() < 10 || root + std::string(fields[4]) != mount) continue;
    const bool is_above = fields[3].starts_with("/..") && fields[3].ends_with("/..");
    own->second = is_above ? find_own_group(mount, static_cast<int>(fields[3].size() / 3)) : "";
  }
  if (own->second.empty()) return "";
  return std::filesystem::path(own->second.substr(mount.size()).append(path)).lexically_normal();
}

}  // namespace

Cgroup::Hierarchy Cgroup::Hierarchy::find(const std::string& root, std::string_view membership,
                                          std::string_view controller) {
  if (!path_under(membership, controller)) controller = "";
  const std::optional<std::string_view> own = path_under(membership, controller);
  if (!own) return {};
  std::string path(*own == "/" ? "" : *own);

  // The usual place first: a host with many containers has thousands of mounts.
  Hierarchy found{controller.empty(), root + "/sys/fs/cgroup"};
  if (!found.unified) found.mount.append("/").append(controller);
  if (path.starts_with("/..")) {
    path = path_from_top(root, found.mount, path);
    if (path.empty()) return {};
    if (path.ends_with('/')) path.pop_back();
  }
  if (access((found.mount + path).c_str(), F_OK) != 0) {
    const std::optional<CgroupMount> mount = find_mount(root, controller, path);
    if (!mount) return {};
    found.mount = mount->point;
    path.erase(0, mount->top.size());
  }
  for (found.paths = {path}; path.starts_with('/');) {
    found.paths.push_back(path.erase(path.rfind('/')));
  }
  return found;
}

Cgroup::Cgroup(const std::string& root, std::string_view membership)
    : memory_(Hierarchy::find(root, membership, "memory")),
      cpu_(Hierarchy::find(root, membership, "cpu")) {}

std::optional<CgroupMemory> Cgroup::memory_of(const std::string& path) const {
  const bool unified = memory_.unified;
  const std::string folder = memory_.mount + path;
  const auto limit_in = [&](const char* name) {
    return read_number(folder + name).value_or(kNoMemoryLimit);
  };
  const int64_t limit = unified ? std::min(limit_in("/memory.max"), limit_in("/memory.high"))
                                : limit_in("/memory.limit_in_bytes");
  if (limit >= kNoMemoryLimit) return std::nullopt;
  const auto charged =
      read_number(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes"));
  if (!charged) return std::nullopt;

  const std::string stat = read_file(folder + "/memory.stat").value_or("");
  const auto figure = [&](const char* in_v2, const char* in_v1) {
    return number_after(stat, unified ? in_v2 : in_v1).value_or(0);
  };
  const int64_t cached = figure("active_file ", "total_active_file ") +
                         figure("inactive_file ", "total_inactive_file ");
  const int64_t dirty = std::min(cached, figure("file_dirty ", "total_dirty ") +
                                             figure("file_writeback ", "total_writeback "));
  return CgroupMemory{
      .limit_bytes = limit,
      .headroom_bytes = std::clamp<int64_t>(limit - *charged + cached - dirty, 0, limit),
      .dirty_bytes = dirty,
      .path = path.empty() ? "/" : path};
}

bool Cgroup::has_oom_group(const std::string& path) const {
  return memory_.unified && read_number(memory_.mount + path + "/memory.oom.group") == 1;
}

std::vector<CgroupMemory> Cgroup::memory_limits() const {
  std::vector<CgroupMemory> limits;
  // The kernel looks for the setting from its victim's group up to the one that ran out.
  bool together = false;
  for (const std::string& path : memory_.paths) {
    together = together || has_oom_group(path);
    if (std::optional<CgroupMemory> memory = memory_of(path)) {
      limits.emplace_back(std::move(*memory)).kills_together = together;
    }
  }
  return limits;
}

std::optional<CgroupMemory> Cgroup::memory() const {
  std::optional<CgroupMemory> tightest;
  for (CgroupMemory& memory : memory_limits()) {
    if (!tightest || memory.headroom_bytes < tightest->headroom_bytes) tightest = std::move(memory);
  }
  return tightest;
}

bool Cgroup::kills_together() const {
  return std::any_of(memory_.paths.begin(), memory_.paths.end(),
                     [this](const std::string& path) { return has_oom_group(path); });
}

std::optional<int64_t> Cgroup::anonymous_bytes() const {
  if (memory_.paths.empty()) return std::nullopt;
  const std::string folder = memory_.mount + memory_.paths.front();
  return number_after(read_file(folder + "/memory.stat").value_or(""),
                      memory_.unified ? "anon " : "total_rss ");
}

std::optional<int64_t> Cgroup::throttled_us() const {
  std::optional<int64_t> total;
  for (const std::string& path : cpu_.paths) {
    const std::string folder = cpu_.mount + path;
    const auto quota = read_number(folder + (cpu_.unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
    if (quota.value_or(0) <= 0) continue;
    const auto throttled = number_after(read_file(folder + "/cpu.stat").value_or(""),
                                        cpu_.unified ? "throttled_usec " : "throttled_time ");
    if (throttled) total = total.value_or(0) + *throttled / (cpu_.unified ? 1 : 1000);
  }
  return total;
}

std::optional<double> Cgroup::cpu_limit() const {
  std::optional<double> lowest;
  for (const std::string& path : cpu_.paths) {
    const std::string folder = cpu_.mount + path;
    const auto quota = read_number(folder + (cpu_.unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
    if (!quota || *quota <= 0) continue;
    const auto period = cpu_.unified ? number_after(read_file(folder + "/cpu.max").value_or(""),
                                                    std::to_string(*quota) + " ")
                                     : read_number(folder + "/cpu.cfs_period_us");
    if (!period || *period <= 0) continue;
    const double cores = static_cast<double>(*quota) / static_cast<double>(*period);
    lowest = std::min(lowest.value_or(cores), cores);
  }
  return lowest;
}

}  // namespace cowbell
