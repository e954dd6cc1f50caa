#include "agent/sources/kernel/probes.h"

#include <unistd.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "agent/sources/kernel/attachments.h"
#include "agent/sources/kernel/decode.h"
#include "agent/sources/kernel/shared_maps.h"

namespace cowbell::agent {
namespace {

// The clock that the probes read, which no test can move.
uint64_t kernel_now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class BpfProbes final : public Probes {
 public:
  explicit BpfProbes(const ProbeOptions& options)
      : max_targets_(options.max_targets), attached_(options) {
    if (!attached_.has(Probe::kProcesses)) return;
    auto maps = SharedMaps::open(attached_.core(), max_targets_);
    if (!maps) {
      attached_.abandon(maps.error().message);
      return;
    }
    maps_ = std::move(*maps);
    maps_->globals().slow_ns = options.slow_ns;
    maps_->globals().page_size = getpagesize();
    maps_->globals().traced_calls = attached_.traced_calls();
  }

  const std::vector<ProbeStatus>& statuses() const override { return attached_.statuses(); }

  ProbeLosses losses() const override {
    if (!maps_) return {};
    return {read_live(maps_->globals().lost_events), read_live(maps_->globals().full_maps)};
  }

  Result<TargetId> add_target() override {
    const std::lock_guard lock(mutex_);
    if (!free_.empty()) {
      const TargetId target = free_.back();
      free_.pop_back();
      if (maps_) maps_->reset_counters(target);
      return target;
    }
    if (targets_ == max_targets_) {
      return fail("the probes have room for " + std::to_string(max_targets_) + " targets");
    }
    return targets_++;
  }

  void remove_target(TargetId target) override {
    unwatch(target);
    const std::lock_guard lock(mutex_);
    free_.push_back(target);
  }

  Status watch(TargetId target, int pid) override {
    const std::lock_guard lock(mutex_);
    return maps_ ? maps_->watch(target, pid) : Status();
  }

  void unwatch(TargetId target) override {
    const std::lock_guard lock(mutex_);
    if (maps_) maps_->unwatch(target);
  }

  KernelFigures read(TargetId target) const override {
    if (!maps_ || target >= max_targets_) return {};
    KernelFigures figures = decode_figures(maps_->counters(target), attached_);
    if (figures.syncs) {
      const uint64_t started = maps_->oldest_sync_start_ns(target);
      if (started != 0) figures.syncs->oldest_in_flight_ns = kernel_now_ns() - started;
    }
    return figures;
  }

  int event_descriptor() const override { return maps_ ? maps_->event_descriptor() : -1; }

  std::vector<KernelEvent> take_events() override {
    std::vector<KernelEvent> events;
    if (!maps_) return events;
    const std::lock_guard lock(mutex_);
    for (const cowbell_event& raw : maps_->take_events()) {
      events.push_back(decode_event(raw, attached_));
    }
    return events;
  }

 private:
  const uint32_t max_targets_;
  Attachments attached_;
  std::unique_ptr<SharedMaps> maps_;  // Null if no probe is attached.
  std::mutex mutex_;
  uint32_t targets_ = 0;
  std::vector<TargetId> free_;
};

}  // namespace

std::unique_ptr<Probes> load_probes(const ProbeOptions& options) {
  return std::make_unique<BpfProbes>(options);
}

}  // namespace cowbell::agent
