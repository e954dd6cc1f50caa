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
constexpr int64_t kNoCgroupLimit = int64_t{1} << 62;

std::vector<std::string_view> split_on(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

bool names_memory(std::string_view comma_separated) {
  const auto names = split_on(comma_separated, ',');
  return std::find(names.begin(), names.end(), "memory") != names.end();
}

// From lines of "id:controllers:path".
std::optional<std::string_view> own_cgroup(std::string_view memberships, bool is_v1) {
  for (const std::string_view line : split_on(memberships, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (is_v1 ? names_memory(controllers) : controllers.empty()) return line.substr(second + 1);
  }
  return std::nullopt;
}

// Nothing without a limit. Passing memory.high kills nothing, but all but stops the server.
std::optional<int64_t> cgroup_limit(const std::string& folder, bool is_v1) {
  const auto read = [&](const char* name) {
    return read_number(folder + name).value_or(kNoCgroupLimit);
  };
  const int64_t limit =
      is_v1 ? read("/memory.limit_in_bytes") : std::min(read("/memory.max"), read("/memory.high"));
  return limit < kNoCgroupLimit ? std::optional(limit) : std::nullopt;
}

std::string shortage(const std::string& name, int64_t left, int64_t limit) {
  return fmt::format("{} has only {} of its {} of memory left", name,
                     human_bytes(std::max<int64_t>(left, 0)), human_bytes(limit));
}

}  // namespace

MemoryGuard::MemoryGuard(const std::string& root) : root_(root) {
  find_cgroups();
  scopes_.push_back({.name = "the host"});
}

void MemoryGuard::find_cgroups() {
  const std::string memberships = read_file(root_ + "/proc/self/cgroup").value_or("");
  const std::string mounts = read_file(root_ + "/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split_on(mounts, '\n')) {
    // id parent device top mount-point options [tags...] - type source options
    const std::vector<std::string_view> fields = split_on(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_v1 = type == "cgroup" && names_memory(fields.back());
    if (!is_v1 && type != "cgroup2") continue;
    std::optional<std::string_view> path = own_cgroup(memberships, is_v1);
    // A container is often shown only its own part of the tree.
    const std::string_view top = fields[3] == "/" ? "" : fields[3];
    if (!path || !path->starts_with(top)) continue;
    path->remove_prefix(top.size());
    add_with_ancestors(root_ + std::string(fields[4]), std::string(*path == "/" ? "" : *path),
                       is_v1);
  }
}

void MemoryGuard::add_with_ancestors(const std::string& mount, std::string path, bool is_v1) {
  while (true) {
    if (const std::optional<int64_t> limit = cgroup_limit(mount + path, is_v1)) {
      scopes_.push_back({"cgroup " + (path.empty() ? "/" : path), mount + path, is_v1, *limit});
    }
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return;
    path.resize(slash);
  }
}

std::optional<std::string> MemoryGuard::check() {
  for (Scope& scope : scopes_) {
    if (auto reason = scope.folder.empty() ? check_host(scope) : check_cgroup(scope)) return reason;
  }
  return std::nullopt;
}

int64_t MemoryGuard::margin_for(Scope& scope, int64_t used) {
  const int64_t growth = used - scope.last_used.value_or(used);
  scope.last_used = used;
  scope.recent_growth = std::max(growth, scope.recent_growth * 7 / 8);
  const int64_t resting = std::clamp(scope.limit / 50, kLeastMemoryMargin, kMostRestingMargin);
  return resting + std::min(scope.recent_growth * kChecksOfGrowthKept, scope.limit / 8);
}

std::optional<std::string> MemoryGuard::check_host(Scope& host) const {
  const std::string figures = read_file(root_ + "/proc/meminfo").value_or("");
  const auto bytes = [&](const char* name) {
    return number_after(figures, name).value_or(0) * 1024;
  };
  if (!number_after(figures, "MemAvailable:")) return std::nullopt;
  host.limit = bytes("MemTotal:") + bytes("SwapTotal:");
  const int64_t left = bytes("MemAvailable:") + bytes("SwapFree:");
  if (left >= margin_for(host, host.limit - left)) return std::nullopt;
  return shortage(host.name, left, host.limit);
}

std::optional<std::string> MemoryGuard::check_cgroup(Scope& cgroup) {
  const std::optional<int64_t> limit = cgroup_limit(cgroup.folder, cgroup.is_v1);
  const std::optional<int64_t> charged =
      read_number(cgroup.folder + (cgroup.is_v1 ? "/memory.usage_in_bytes" : "/memory.current"));
  if (!limit || !charged) return std::nullopt;
  cgroup.limit = *limit;

  // The kernel drops cached files before it kills.
  const std::string figures = read_file(cgroup.folder + "/memory.stat").value_or("");
  const std::string prefix = cgroup.is_v1 ? "total_" : "";
  const int64_t used = *charged - number_after(figures, prefix + "inactive_file ").value_or(0) -
                       number_after(figures, prefix + "active_file ").value_or(0);
  if (*limit - used >= margin_for(cgroup, used)) return std::nullopt;
  return shortage(cgroup.name, *limit - used, *limit);
}

}  // namespace cowbell
