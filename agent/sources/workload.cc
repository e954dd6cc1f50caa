#include "agent/sources/workload.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "agent/sources/folder.h"
#include "agent/sources/split.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

constexpr size_t kContainerIdLength = 64;

std::string_view placing_cgroup(std::string_view membership) {
  for (const std::string_view hierarchy : {"::", ":name=systemd:", ":pids:"}) {
    for (std::string_view line : split_at(membership, "\n")) {
      line.remove_prefix(std::min(line.find(':'), line.size()));
      if (line.starts_with(hierarchy) && line.size() > hierarchy.size() + 1) {
        return line.substr(hierarchy.size());
      }
    }
  }
  return "";
}

// A group that only holds others, and is never handed to anyone. An agent in a cgroup namespace
// sees ".." for those above its own.
bool is_grouping(std::string_view name) {
  constexpr size_t kPodGroupLength = sizeof("pod") - 1 + 32;
  return name.ends_with(".slice") || name == ".." || name == "docker" || name == "libpod_parent" ||
         name == "kubepods" || name == "burstable" || name == "besteffort" ||
         (name.starts_with("pod") && name.size() >= kPodGroupLength && !name.ends_with(".service"));
}

// From ID, docker-ID.scope, cri-containerd-ID.scope, crio-ID or libpod-ID.scope.
std::string_view container_id_in(std::string_view name) {
  for (const std::string_view part : split_at(name, "-.")) {
    if (part.size() == kContainerIdLength &&
        part.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
      return part;
    }
  }
  return "";
}

// The kubelet names a link POD_NAMESPACE_CONTAINER-ID.log for each container, whatever the runtime.
bool name_from_kubelet(const std::string& root, const std::string& id, Workload& workload) {
  const std::string suffix = "-" + id + ".log";
  for (const std::string& link :
       names_in(root + "/var/log/containers").value_or(std::vector<std::string>())) {
    if (!link.ends_with(suffix)) continue;
    const auto parts = split_at(std::string_view(link).substr(0, link.size() - suffix.size()), "_");
    if (parts.size() != 3) continue;
    workload.pod = parts[0];
    workload.kubernetes_namespace = parts[1];
    workload.container = parts[2];
    return true;
  }
  return false;
}

std::string name_from_engine(const std::string& root, const std::string& id) try {
  if (const auto docker =
          read_file(root + "/var/lib/docker/containers/" + id + "/config.v2.json")) {
    return nlohmann::json::parse(*docker).at("Name").get<std::string>().substr(1);
  }
  const auto podman =
      read_file(root + "/var/lib/containers/storage/overlay-containers/containers.json");
  for (const nlohmann::json& container : nlohmann::json::parse(podman.value_or("[]"))) {
    if (container.at("id") == id) return container.at("names").at(0);
  }
  return "";
} catch (const std::exception&) {
  return "";
}

}  // namespace

Workload Workload::identify(const std::string& root, std::string_view membership, bool isolated) {
  const std::string_view path = placing_cgroup(membership);
  const std::vector<std::string_view> groups = split_at(path, "/");
  // Root made this one. Those below it are its occupant's.
  const auto own = std::find_if_not(groups.begin(), groups.end(), is_grouping);
  Workload workload;
  if (own == groups.end()) return workload;

  if (const std::string id(container_id_in(*own)); !id.empty() && !own->ends_with(".service")) {
    if (name_from_kubelet(root, id, workload)) return workload;
    workload.awaits_name = own != groups.begin() && (own - 1)->find("pod") != std::string::npos &&
                           *(own - 1) != "libpod_parent";
    workload.container = name_from_engine(root, id);
    if (workload.container.empty()) workload.container = id.substr(0, 12);
    // Without its pod's name it must not pass for a container outside Kubernetes.
    workload.self_named = workload.awaits_name;
    return workload;
  }
  if (own->ends_with(".service")) workload.unit = *own;
  for (auto inner = own + 1; inner != groups.end(); ++inner) {
    if (container_id_in(*inner).empty()) continue;
    workload.container = container_id_in(*inner).substr(0, 12);
    workload.self_named = true;
  }
  // crun, LXC and systemd-nspawn name the group after the container.
  const bool is_session = own->starts_with("session-") || *own == "init.scope";
  if (isolated && workload.unit.empty() && workload.container.empty() && !is_session) {
    workload.container = own->substr(0, own->rfind(".scope"));
  }
  return workload;
}

}  // namespace cowbell::agent
