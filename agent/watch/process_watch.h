#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/save_tracker.h"
#include "agent/model/target_state.h"
#include "agent/watch/event_router.h"
#include "common/clock.h"

namespace cowbell::agent {

// What the kernel tells of one target: its process, its child, its cgroup and its probes.
class ProcessWatch {
 public:
  // `router` may be null, for no probes.
  ProcessWatch(std::string root, const Clock& clock, EventRouter* router);
  ProcessWatch(const ProcessWatch&) = delete;
  ProcessWatch& operator=(const ProcessWatch&) = delete;
  ~ProcessWatch();

  // Points the probes at the target's process, or notes why there is none.
  void adopt(const Result<std::shared_ptr<const Process>>& found, TargetState& state);
  // Finds the process behind a new connection, and points the probes at it.
  void find(int socket, const Info& info, TargetState& state);
  // Lets go of a process that has exited.
  void forget_if_gone(TargetState& state);
  // Reads what /proc and the cgroup say now into `state`.
  void refresh(TargetState& state);

  bool probes_forks() const { return watched_ && probes_forks_; }
  KernelFigures figures() const;
  std::vector<KernelEvent> take_events();
  std::optional<int64_t> throttled_us() const { return cgroup_.throttled_us(); }

  // 0 looks the child up, for when no probe has named it.
  void follow_child(pid_t pid);
  SaveSample sample(const KernelFigures& kernel);

 private:
  std::string root_;
  const Clock& clock_;
  EventRouter* router_;
  std::optional<TargetId> target_;
  bool watched_ = false;
  bool probes_forks_ = false;
  std::shared_ptr<const Process> process_;
  std::optional<Process> child_;
  SaveMemoryReader save_memory_;
  Cgroup cgroup_;
  int64_t host_due_us_ = 0;
};

}  // namespace cowbell::agent
