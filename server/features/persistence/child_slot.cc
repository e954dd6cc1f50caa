#include "server/features/persistence/child_slot.h"

#include <fmt/core.h>

#include <atomic>
#include <mutex>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/server_state.h"
#include "server/features/persistence/memory_guard.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {
namespace {

constexpr int kChildWatchIntervalMs = 5;

}  // namespace

struct ChildSlot::Running {
  // The first reason stands. Any thread may call it.
  void end(ChildEnd::How how, std::string reason) {
    const std::lock_guard lock(mutex);
    if (!verdict) verdict = ChildEnd{how, std::move(reason)};
    child->kill();
  }

  ChildKind kind;
  std::unique_ptr<Child> child;
  Done done;
  int64_t started_ms;
  uint64_t keys;
  int64_t progressed_ms = started_ms;
  uint64_t reports = 0;
  std::atomic<bool> ended = false;
  std::mutex mutex;
  std::optional<ChildEnd> verdict;
};

ChildSlot::ChildSlot(Services& services, const Storage& storage)
    : services_(services), storage_(storage) {
  services.hooks.tick.add([this] { check_progress(); });
  services.hooks.stats_reset.add([this] {
    forks_ = fork_failures_ = abandoned_ = 0;
    latest_fork_us_ = 0;
  });
  add_info();
}

ChildSlot::~ChildSlot() {
  if (!busy()) return;
  running_->end(ChildEnd::How::kCancelled, "");
  storage_.watcher.drain();
  running_->child->reap();
  services_.keyspace.heap().thaw();
}

bool ChildSlot::runs(ChildKind kind) const { return busy() && running_->kind == kind; }

int64_t ChildSlot::running_seconds(ChildKind kind) const {
  return runs(kind) ? (services_.clock.monotonic_ms() - running_->started_ms) / 1000 : -1;
}

Status ChildSlot::start(ChildKind kind, std::span<const int> kept, const ChildJob& job, Done done) {
  services_.huge_pages.before_fork();
  const int64_t start_us = services_.clock.monotonic_us();
  Result<std::unique_ptr<Child>> child = storage_.spawner.spawn(kind, kept, job);
  services_.huge_pages.after_fork();
  if (!child) {
    services_.huge_pages.after_child_gone();
    ++fork_failures_;
    last_fork_errno_ = child.error().code;
    return Failure(child.error());
  }
  latest_fork_us_ = services_.clock.monotonic_us() - start_us;
  last_fork_errno_ = 0;
  ++forks_;
  running_.reset(new Running{kind, std::move(*child), std::move(done), start_us / 1000,
                             services_.keyspace.size()});
  storage_.watcher.post(
      [this, running = running_, root = services_.state.kernel_root,
       guard = services_.settings.persistence.save_memory_guard] { watch(*running, root, guard); });
  return {};
}

// On its own thread, since one command can take memory for longer than the margin lasts.
void ChildSlot::watch(Running& running, const std::string& kernel_root, bool guard_memory) const {
  std::optional<MemoryGuard> guard;
  if (guard_memory) guard.emplace(kernel_root);
  while (!running.child->wait_for_end(kChildWatchIntervalMs)) {
    if (std::optional<std::string> shortage = guard ? guard->check() : std::nullopt) {
      running.end(ChildEnd::How::kAbandoned, std::move(*shortage));
      guard.reset();
    }
  }
  services_.keyspace.heap().note_child_gone();
  running.ended = true;
  services_.host.wake();
}

void ChildSlot::check_progress() {
  if (!busy()) return;
  const int64_t now_ms = services_.clock.monotonic_ms();
  const uint64_t reports = running_->child->progress().reports;
  if (std::exchange(running_->reports, reports) != reports) running_->progressed_ms = now_ms;
  const int64_t limit = services_.settings.persistence.save_stall_timeout;
  if (limit != 0 && (now_ms - running_->progressed_ms) / 1000 >= limit) {
    running_->end(ChildEnd::How::kAbandoned,
                  fmt::format("the child made no progress for {} s (save-stall-timeout)", limit));
  }
}

void ChildSlot::cancel(ChildKind kind) {
  if (runs(kind)) running_->end(ChildEnd::How::kCancelled, "it was cancelled");
}

void ChildSlot::cancel_and_wait(ChildKind kind) {
  if (!runs(kind)) return;
  cancel(kind);
  storage_.watcher.drain();
  poll();
}

void ChildSlot::poll() {
  if (!busy() || !running_->ended) return;
  const std::shared_ptr<Running> running = std::exchange(running_, nullptr);
  const Status outcome = running->child->reap();
  services_.huge_pages.after_child_gone();

  ChildEnd end;
  if (!outcome) end = {ChildEnd::How::kFailed, outcome.error().message};
  // A child that finished just before it was to be abandoned has still done its work.
  if (running->verdict && (!outcome || running->verdict->how == ChildEnd::How::kCancelled)) {
    end = *running->verdict;
  }
  end.seconds = (services_.clock.monotonic_ms() - running->started_ms) / 1000;
  end.private_bytes = running->child->progress().peak_private_bytes;
  if (end.how == ChildEnd::How::kAbandoned) {
    ++abandoned_;
    last_abandon_reason_ = end.reason;
    log::warning("Abandoned the work of child {}: {}", running->child->pid(), end.reason);
  }
  running->done(end);
}

void ChildSlot::add_info() {
  services_.info.add(InfoSection::kPersistence, [this](InfoText& info) {
    const ChildProgress progress = busy() ? running_->child->progress() : ChildProgress{};
    const uint64_t keys = busy() ? running_->keys : 0;
    info.field("current_cow_peak", progress.peak_private_bytes);
    info.field("current_cow_size", progress.private_bytes);
    info.field("current_fork_perc", keys == 0 ? 0.0 : 100.0 * progress.keys / keys, 2);
    info.field("current_save_keys_processed", progress.keys);
    info.field("current_save_keys_total", keys);
    info.field("saves_abandoned", abandoned_);
    info.field("last_abandon_reason", last_abandon_reason_);
    info.field("fork_failures", fork_failures_);
    info.field("last_fork_errno", last_fork_errno_);
  });
  services_.info.add(InfoSection::kStats, [this](InfoText& info) {
    info.field("latest_fork_usec", latest_fork_us_);
    info.field("total_forks", forks_);
  });
}

}  // namespace cowbell
