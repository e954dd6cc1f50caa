#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/save_tracker.h"
#include "agent/model/target_state.h"
#include "agent/sources/kernel/probes.h"
#include "common/clock.h"

namespace cowbell::agent {

// What the kernel tells of one target: its process, its child, its cgroup and its probes.
class ProcessWatch {
 public:
  // `probes` may be null. `wake` is called, on any thread, when take_events() has something.
  ProcessWatch(std::string root, RecentHost& host, const Clock& clock, Probes* probes,
               std::function<void()> wake);
  ProcessWatch(const ProcessWatch&) = delete;
  ProcessWatch& operator=(const ProcessWatch&) = delete;
  ~ProcessWatch();

  // Points the probes at the target's process, or notes why there is none.
  void adopt(const Result<std::shared_ptr<const Process>>& found, TargetState& state);
  // Lets go of a process that has exited.
  void forget_if_gone(TargetState& state);
  // Reads what /proc and the cgroup say now into `state`.
  void refresh(TargetState& state);

  bool probes_forks() const { return watched_ && probes_forks_; }
  KernelFigures figures() const;
  std::vector<KernelEvent> take_events();
  void note_late_reply();
  std::optional<int64_t> throttled_us() const { return cgroup_.throttled_us(); }

  // 0 looks the child up, for when no probe has named it.
  void follow_child(pid_t pid);
  SaveSample sample(const KernelFigures& kernel);

 private:
  std::string root_;
  RecentHost& host_;
  const Clock& clock_;
  Probes* probes_;
  std::optional<TargetId> target_;
  bool watched_ = false;
  bool probes_forks_ = false;
  std::shared_ptr<const Process> process_;
  std::optional<Process> child_;
  SaveMemoryReader save_memory_;
  Cgroup cgroup_;
  CpuMeter cpu_;
};

}  // namespace cowbell::agent
