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
#include "server/features/persistence/memory_guard.h"
#include "server/store/keyspace/keyspace.h"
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
  bool cancelled = false;
  std::atomic<bool> ended = false;
  std::mutex mutex;
  std::optional<ChildEnd> verdict;
};

ChildSlot::ChildSlot(const Clock& clock, Host& host, const std::string& kernel_root,
                     const PersistenceSettings& settings, Keyspace& keyspace, HugePages& huge_pages,
                     Hooks& hooks, Info& info, const Storage& storage)
    : clock_(clock),
      host_(host),
      kernel_root_(kernel_root),
      settings_(settings),
      keyspace_(keyspace),
      huge_pages_(huge_pages),
      storage_(storage) {
  hooks.stats_reset.add([this] {
    forks_ = fork_failures_ = abandoned_ = 0;
    latest_fork_us_ = 0;
  });
  add_info(info);
}

ChildSlot::~ChildSlot() {
  if (!busy()) return;
  running_->end(ChildEnd::How::kCancelled, "");
  storage_.watcher.drain();
  running_->child->reap();
  keyspace_.heap().thaw();
}

bool ChildSlot::runs(ChildKind kind) const { return busy() && running_->kind == kind; }

int64_t ChildSlot::running_seconds(ChildKind kind) const {
  return runs(kind) ? (clock_.monotonic_ms() - running_->started_ms) / 1000 : -1;
}

Status ChildSlot::start(ChildKind kind, std::span<const int> kept, const ChildJob& job, Done done) {
  huge_pages_.before_fork();
  const int64_t start_us = clock_.monotonic_us();
  Result<std::unique_ptr<Child>> child = storage_.spawner.spawn(kind, kept, job);
  huge_pages_.after_fork();
  if (!child) {
    huge_pages_.after_child_gone();
    ++fork_failures_;
    last_fork_errno_ = child.error().code;
    return Failure(child.error());
  }
  latest_fork_us_ = clock_.monotonic_us() - start_us;
  last_fork_errno_ = 0;
  ++forks_;
  running_.reset(
      new Running{kind, std::move(*child), std::move(done), start_us / 1000, keyspace_.size()});
  storage_.watcher.post([this, running = running_, root = kernel_root_,
                         guard = settings_.save_memory_guard] { watch(*running, root, guard); });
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
  keyspace_.heap().note_child_gone();
  running.ended = true;
  host_.wake();
}

void ChildSlot::check_progress() {
  if (!busy()) return;
  const int64_t now_ms = clock_.monotonic_ms();
  const uint64_t reports = running_->child->progress().reports;
  if (std::exchange(running_->reports, reports) != reports) running_->progressed_ms = now_ms;
  const int64_t limit = settings_.save_stall_timeout;
  if (limit != 0 && (now_ms - running_->progressed_ms) / 1000 >= limit) {
    running_->end(ChildEnd::How::kAbandoned,
                  fmt::format("the child made no progress for {} s (save-stall-timeout)", limit));
  }
}

void ChildSlot::cancel(ChildKind kind) {
  if (!runs(kind)) return;
  running_->cancelled = true;
  running_->end(ChildEnd::How::kCancelled, "it was cancelled");
}

void ChildSlot::cancel_and_wait(ChildKind kind) {
  if (!runs(kind)) return;
  cancel(kind);
  storage_.watcher.drain();
  poll();
}

void ChildSlot::wait_if_cancelled() {
  if (busy() && running_->cancelled) cancel_and_wait(running_->kind);
}

void ChildSlot::poll() {
  if (!busy() || !running_->ended) return;
  const std::shared_ptr<Running> running = std::exchange(running_, nullptr);
  const Status outcome = running->child->reap();
  huge_pages_.after_child_gone();

  ChildEnd end;
  if (!outcome) end = {ChildEnd::How::kFailed, outcome.error().message};
  // A child that finished just before it was to be abandoned has still done its work.
  if (running->verdict && (!outcome || running->cancelled)) end = *running->verdict;
  end.seconds = (clock_.monotonic_ms() - running->started_ms) / 1000;
  end.private_bytes = running->child->progress().peak_private_bytes;
  if (end.how == ChildEnd::How::kAbandoned) {
    ++abandoned_;
    last_abandon_reason_ = end.reason;
    log::warning("Abandoned the work of child {}: {}", running->child->pid(), end.reason);
  }
  running->done(end);
}

void ChildSlot::add_info(Info& info) {
  info.add(InfoSection::kPersistence, [this](InfoText& text) {
    const ChildProgress progress = busy() ? running_->child->progress() : ChildProgress{};
    const uint64_t keys = busy() ? running_->keys : 0;
    text.field("current_cow_peak", progress.peak_private_bytes);
    text.field("current_cow_size", progress.private_bytes);
    text.field("current_fork_perc", keys == 0 ? 0.0 : 100.0 * progress.keys / keys, 2);
    text.field("current_save_keys_processed", progress.keys);
    text.field("current_save_keys_total", keys);
    text.field("saves_abandoned", abandoned_);
    text.field("last_abandon_reason", last_abandon_reason_);
    text.field("fork_failures", fork_failures_);
    text.field("last_fork_errno", last_fork_errno_);
  });
  info.add(InfoSection::kStats, [this](InfoText& text) {
    text.field("latest_fork_usec", latest_fork_us_);
    text.field("total_forks", forks_);
  });
}

}  // namespace cowbell
