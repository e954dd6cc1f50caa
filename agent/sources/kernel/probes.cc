#include "agent/sources/kernel/probes.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "agent/sources/kernel/attachments.h"
#include "agent/sources/kernel/call_probes.h"
#include "agent/sources/kernel/clock.h"
#include "agent/sources/kernel/decode.h"
#include "agent/sources/kernel/save_hooks.h"
#include "agent/sources/kernel/shared_maps.h"
#include "agent/sources/kernel/turn_samples.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

// A watcher that is busy connecting falls behind by seconds at most.
constexpr size_t kMostWaitingEvents = 1024;
constexpr size_t kMostWaitingWithSamples = 32;
constexpr int kReviewPeriodMs = 100;

// A thread of its own empties the kernel's buffers, so that a fork is acted on at once.
class BpfProbes final : public Probes {
 public:
  explicit BpfProbes(const ProbeOptions& options)
      : max_targets_(options.max_targets), attached_(options) {
    if (!attached_.has(Probe::kProcesses)) return;
    if (const Status opened = open_maps(options); !opened) {
      maps_.reset();
      attached_.abandon(opened.error().message);
      return;
    }
    hooks_ = std::make_unique<SaveHooks>(attached_, *maps_);
    thread_ = std::thread([this] { run(); });
  }

  ~BpfProbes() override {
    stopping_ = true;
    eventfd_write(wake_.get(), 1);
    if (thread_.joinable()) thread_.join();
    // Each removal waits for the kernel's readers to finish, and they can wait together.
    std::vector<std::jthread> removals;
    for (auto& [id, target] : targets_) {
      if (target.calls) removals.emplace_back([&calls = target.calls] { calls.reset(); });
    }
  }

  const std::vector<ProbeStatus>& statuses() const override { return attached_.statuses(); }

  ProbeLosses losses() const override {
    if (!maps_) return {};
    const cowbell_globals& all = maps_->globals();
    return {read_live(all.lost_events) + dropped_events_, read_live(all.full_maps),
            read_live(all.lost_samples) + dropped_samples_, read_live(all.lost_returns),
            read_live(all.unseen_faults)};
  }

  Result<TargetId> add_target() override {
    const std::lock_guard lock(mutex_);
    TargetId id = 0;
    while (targets_.contains(id)) ++id;
    if (id == max_targets_) {
      return fail("the probes have room for " + std::to_string(max_targets_) + " targets");
    }
    // What an earlier target left is dropped while it still has no owner.
    drain();
    if (maps_) maps_->reset_counters(id);
    targets_[id];
    return id;
  }

  void remove_target(TargetId target) override {
    unwatch(target);
    const std::lock_guard lock(mutex_);
    targets_.erase(target);
  }

  Status watch(TargetId target, int pid) override {
    if (!maps_) return {};
    {
      const std::lock_guard lock(mutex_);
      COWBELL_TRY(maps_->watch(target, pid));
    }
    replace_call_probes(target, probe_calls_of(pid));
    return {};
  }

  void unwatch(TargetId target) override {
    replace_call_probes(target, nullptr);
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

  void note_late_reply(TargetId target) override {
    if (maps_) maps_->note_late_reply(target);
  }

  std::vector<KernelEvent> take_events(TargetId target) override {
    const std::lock_guard lock(mutex_);
    drain();
    return std::exchange(targets_.at(target).events, {});
  }

  void listen(TargetId target, std::function<void()> listener) override {
    const std::lock_guard lock(mutex_);
    targets_.at(target).listener = std::move(listener);
  }

 private:
  struct Watched {
    std::vector<KernelEvent> events;
    std::function<void()> listener;
    std::shared_ptr<CallProbes> calls;
  };

  Status open_maps(const ProbeOptions& options) {
    auto maps = SharedMaps::open(attached_.core(), max_targets_);
    COWBELL_TRY(maps);
    maps_ = std::move(*maps);
    maps_->globals().stall_ns = options.stall_ns;
    maps_->globals().page_size = getpagesize();
    const BpfObject* scheduler = attached_.programs_of(Probe::kStalls, Mechanism::kTracepoint);
    if (scheduler == nullptr) return {};
    auto samples = TurnSamples::open(*scheduler, maps_->globals());
    COWBELL_TRY(samples);
    samples_ = std::move(*samples);
    return {};
  }

  // Null if the kernel's own functions are probed instead, or the process cannot be.
  std::shared_ptr<CallProbes> probe_calls_of(int pid) const {
    const BpfObject* programs = attached_.programs_of(Probe::kSync, Mechanism::kUprobe);
    if (programs == nullptr) programs = attached_.programs_of(Probe::kFork, Mechanism::kUprobe);
    if (programs == nullptr) return nullptr;
    Result<CallProbes> calls = CallProbes::attach(programs->program("calls_site"), pid);
    if (!calls || !calls->sees_syncs()) {
      log::warning("the syncs of process {} are timed only while they sleep: {}", pid,
                   calls ? "its program has no symbols" : calls.error().message);
    }
    return calls ? std::make_shared<CallProbes>(std::move(*calls)) : nullptr;
  }

  void replace_call_probes(TargetId target, std::shared_ptr<CallProbes> calls) {
    {
      const std::lock_guard lock(mutex_);
      targets_.at(target).calls.swap(calls);
    }
    // The old ones go here, outside the lock.
  }

  void run() {
    pthread_setname_np(pthread_self(), "probes");
    std::array<pollfd, 3> sources{{{wake_.get(), POLLIN},
                                   {maps_->event_descriptor(), POLLIN},
                                   {samples_ ? samples_->descriptor() : -1, POLLIN}}};
    for (int timeout_ms = -1; !stopping_;) {
      poll(sources.data(), sources.size(), timeout_ms);
      eventfd_t wakings = 0;
      if (sources[0].revents != 0) eventfd_read(wake_.get(), &wakings);
      const std::lock_guard lock(mutex_);
      drain();
      hooks_->review(kernel_now_ns());
      timeout_ms = hooks_->needs_review() ? kReviewPeriodMs : -1;
    }
  }

  void drain() {
    if (!maps_) return;
    // A stall's samples were sent before it, so they are read after it.
    const std::vector<cowbell_event> events = maps_->take_events();
    for (const cowbell_event& raw : events) {
      if (raw.type == COWBELL_EVENT_FORK) hooks_->fork_ended(raw.target);
      if (raw.type != COWBELL_EVENT_FORK_BEGUN) continue;
      hooks_->fork_begun(raw.target, kernel_now_ns());
      eventfd_write(wake_.get(), 1);
    }
    if (samples_) samples_->drain();
    for (const cowbell_event& raw : events) {
      if (raw.type != COWBELL_EVENT_FORK_BEGUN) deliver(raw);
    }
  }

  void deliver(const cowbell_event& raw) {
    const auto found = targets_.find(raw.target);
    if (found == targets_.end()) return;
    Watched& target = found->second;
    if (target.events.size() == kMostWaitingEvents) {
      ++dropped_events_;
      return;
    }
    KernelEvent& event = target.events.emplace_back(decode_event(raw, attached_));
    if (auto* stall = std::get_if<StallEvent>(&event.detail)) {
      stall->samples = samples_->take(raw.stall.thread, raw.stall.turn);
      if (target.events.size() > kMostWaitingWithSamples) {
        dropped_samples_ += std::exchange(stall->samples, {}).size();
      }
    }
    if (target.listener) target.listener();
  }

  const uint32_t max_targets_;
  Attachments attached_;
  // Null if no probe is attached.
  std::unique_ptr<SharedMaps> maps_;
  std::unique_ptr<SaveHooks> hooks_;
  std::unique_ptr<TurnSamples> samples_;

  std::mutex mutex_;
  std::map<TargetId, Watched> targets_;
  std::atomic<uint64_t> dropped_events_ = 0;
  std::atomic<uint64_t> dropped_samples_ = 0;

  const Descriptor wake_{eventfd(0, EFD_CLOEXEC)};
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Probes> load_probes(const ProbeOptions& options) {
  return std::make_unique<BpfProbes>(options);
}

}  // namespace cowbell::agent
