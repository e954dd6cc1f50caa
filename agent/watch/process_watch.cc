#include "agent/watch/process_watch.h"

#include "common/log.h"

namespace cowbell::agent {

ProcessWatch::ProcessWatch(std::string root, RecentHost& host, const Clock& clock, Probes* probes,
                           std::function<void()> wake)
    : root_(std::move(root)), host_(host), clock_(clock), probes_(probes) {
  if (probes_ == nullptr) return;
  const Result<TargetId> target = probes_->add_target();
  if (!target) return;
  target_ = *target;
  probes_->listen(*target, std::move(wake));
}

ProcessWatch::~ProcessWatch() {
  if (target_) probes_->remove_target(*target_);
}

void ProcessWatch::adopt(const Result<std::shared_ptr<const Process>>& found, TargetState& state) {
  const bool same = found && process_ && process_->alive() && process_->pid() == (*found)->pid();
  if (same && (watched_ || !target_)) return;
  // watch() replaces the old process, and still reports the end of a child that it left.
  if (watched_ && target_ && !found) probes_->unwatch(*target_);
  watched_ = false;
  state.probe_target.reset();
  if (!found) {
    if (state.why_no_process != found.error().message) {
      log::notice("{}: only INFO figures are known: {}", state.name, found.error().message);
    }
    state.process = process_ = nullptr;
    state.why_no_process = found.error().message;
    return;
  }
  state.process = process_ = *found;
  state.why_no_process.clear();
  if (!same) log::notice("{}: served by process {}", state.name, process_->pid());
  if (!target_) return;
  if (const Status watching = probes_->watch(*target_, process_->pid()); !watching) {
    if (!same) log::warning("{}: not probed: {}", state.name, watching.error().message);
    return;
  }
  watched_ = true;
  probes_forks_ = figures().fork_duration.has_value();
  state.probe_target = target_;
}

void ProcessWatch::forget_if_gone(TargetState& state) {
  if (!process_ || process_->alive()) return;
  state.process = process_ = nullptr;
  state.why_no_process = "its process has exited";
}

void ProcessWatch::refresh(TargetState& state) {
  state.host = host_.get(root_, clock_.monotonic_us());
  forget_if_gone(state);
  const Result<ProcessStatus> status = process_ ? process_->status() : fail("no process");
  state.status = status.value_or(ProcessStatus());
  cgroup_ = status ? Cgroup(root_, process_->read("cgroup").value_or("")) : Cgroup();
  state.headroom = {status ? read_available_memory(root_) : std::nullopt, cgroup_.memory()};
  state.throttled_us = cgroup_.throttled_us();
  state.cpu =
      status ? cpu_.measure(root_, *process_, cgroup_, clock_.monotonic_us()) : std::nullopt;
  if (!status) return state.thp.reset();

  const bool asks = state.poll && state.poll->info.text("huge_pages") == "yes";
  const ThpVerdict verdict = ThpVerdict::judge(*state.host, *status, asks);
  const bool warns = verdict.harmful() || state.host->thp.mode == "always";
  if (warns && state.poll && (!state.thp || state.thp->kind != verdict.kind)) {
    log::warning("{}: {} {}", state.name, verdict.meaning, verdict.fix);
  }
  state.thp = verdict;
}

KernelFigures ProcessWatch::figures() const {
  return watched_ && target_ ? probes_->read(*target_) : KernelFigures();
}

std::vector<KernelEvent> ProcessWatch::take_events() {
  return target_ ? probes_->take_events(*target_) : std::vector<KernelEvent>();
}

void ProcessWatch::note_late_reply() {
  if (watched_ && target_) probes_->note_late_reply(*target_);
}

void ProcessWatch::follow_child(pid_t pid) {
  child_.reset();
  if (pid == 0 && process_) {
    const std::vector<pid_t> children = process_->children();
    if (children.size() == 1) pid = children[0];
  }
  if (pid == 0) return;
  if (Result<Process> child = Process::open(root_, pid)) child_ = std::move(*child);
}

SaveSample ProcessWatch::sample(const KernelFigures& kernel) {
  SaveSample sample{
      .monotonic_us = clock_.monotonic_us(), .unix_ms = clock_.unix_ms(), .kernel = kernel};
  if (process_) sample.parent = process_->status().value_or(ProcessStatus());
  sample.child_gone = !child_ || !child_->alive();
  if (child_) {
    if (process_) sample.memory = save_memory_.read(*process_, *child_, clock_);
    sample.child_cpu_ticks = child_->cpu_ticks();
  }
  return sample;
}

}  // namespace cowbell::agent
