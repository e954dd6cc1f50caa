#pragma once

// What a process belongs to: its systemd unit, its container and its pod. All of it comes from the
// process's cgroup and from files that only the host's root writes, never from what the process
// says of itself, since passwords are handed out by it.

#include <string>
#include <string_view>

namespace cowbell::agent {

struct Workload {
  // `membership` is the text of /proc/PID/cgroup. `isolated`: it has a pid namespace of its own.
  static Workload identify(const std::string& root, std::string_view membership, bool isolated);

  std::string unit;
  std::string container;  // Its name, or else the start of its id.
  std::string pod;
  std::string kubernetes_namespace;
  // The container was made inside a unit, a session or another container, whose owner can call it
  // anything.
  bool self_named = false;
  // It is in a pod whose name the kubelet has not written down yet.
  bool awaits_name = false;
};

}  // namespace cowbell::agent
