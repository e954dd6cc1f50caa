#include "agent/model/save_tracker.h"

#include <algorithm>

#include "agent/model/probed_save.h"
#include "agent/model/save_kind.h"
#include "agent/model/server_figures.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostOpenSaves = 64;
// After this long, a vanished child's exit event is taken to be lost.
constexpr int64_t kExitEventWaitUs = 1'000'000;
// How long the server is given to finish a save whose child has ended.
constexpr int64_t kVerdictWaitUs = 5'000'000;

// The fork lies between two polls, and a fill before it or a flush after it spoils one of them.
std::optional<int64_t> dataset_at_fork(const ServerPoll* before, const ServerPoll& after) {
  const std::optional<int64_t> used = after.info.integer("used_memory");
  return before != nullptr ? std::max(before->info.integer("used_memory"), used) : used;
}

void take_reported_result(SaveRecord& record, const Info& info) {
  const bool rewrite = record.kind == SaveKind::kAof;
  const std::string_view status =
      info.text(rewrite ? "aof_last_bgrewrite_status" : "rdb_last_bgsave_status");
  // A diskless sync leaves the status of the last save as it was.
  if (!status.empty() && (rewrite || record.kind == SaveKind::kRdb)) {
    record.outcome = status == "ok" ? SaveOutcome::kOk : SaveOutcome::kFailed;
  }
}

// A child can succeed, and its server then fail to put the file in place.
bool may_still_fail(const SaveRecord& record) {
  return record.outcome == SaveOutcome::kOk && record.probed;
}

// Only the server can say whether a signal was its own.
bool needs_verdict(const SaveRecord& record) {
  return may_still_fail(record) || record.outcome == SaveOutcome::kKilled;
}

}  // namespace

void SaveTracker::forked(const ForkEvent& fork, int64_t ended_us, const SaveSample& now,
                         std::optional<int64_t> throttled_us) {
  measured_ = now.kernel;
  copied_at_exit_.reset();
  // A poll can see a fork before its event is taken.
  std::erase_if(open_, [&](const OpenSave& save) {
    return !save.record.probed && save.forked_us >= ended_us;
  });
  if (open_.size() == kMostOpenSaves) {
    if (!open_.front().ended_us) open_.front().record.outcome = SaveOutcome::kUnknown;
    finished_.push_back(std::move(open_.front().record));
    open_.pop_front();
  }
  const int64_t started_us = ended_us - static_cast<int64_t>(fork.duration_ns / 1000);
  OpenSave& save = open_.emplace_back(OpenSave{.record = record_of_fork(fork, throttled_us),
                                               .child_pid = fork.child_pid,
                                               .started_us = started_us,
                                               .forked_us = ended_us,
                                               .latest_us = ended_us,
                                               .before = poll_,
                                               .at_fork = fork.totals,
                                               .progressed_us = ended_us});
  save.record.started_unix_ms = now.unix_ms - (now.monotonic_us - started_us) / 1000;
  if (fork.page_table_bytes == 0) save.record.page_table_bytes = now.parent.page_table_bytes;
  if (fork.child_pid == 0) {
    save.ended_us = ended_us;
    return;
  }
  take_totals(save.record, save.at_fork, fork.totals, measured_);
  take_memory(save, now);
  extend_curve(save.record, false);
  const std::optional<ChildExitEvent> exit = std::exchange(early_exit_, std::nullopt);
  if (exit && exit->child_pid == fork.child_pid) end(save, *exit);
}

void SaveTracker::take_memory(OpenSave& save, const SaveSample& now) {
  if (!now.memory) return;
  save.cost.take_reading(*now.memory, save.before.get());
  save.record.extra_memory_bytes = save.cost.peak_bytes();
}

void SaveTracker::take_reported_memory(OpenSave& save, const Info& info, bool final) {
  if (save.forkless) return;
  const char* last = save.record.kind == SaveKind::kAof ? "aof_last_cow_size" : "rdb_last_cow_size";
  save.cost.take_report(info, info.integer(final ? last : "current_cow_peak").value_or(0), final);
  save.record.extra_memory_bytes = save.cost.peak_bytes();
}

void SaveTracker::child_exited(const ChildExitEvent& exit) {
  for (OpenSave& save : open_) {
    if (save.record.probed && !save.ended_us && save.child_pid == exit.child_pid) {
      return end(save, exit);
    }
  }
  early_exit_ = exit;
}

void SaveTracker::end(OpenSave& save, const ChildExitEvent& exit) {
  SaveRecord& record = save.record;
  save.ended_us = save.forked_us + static_cast<int64_t>(exit.lifetime_ns / 1000);
  record.duration_seconds = static_cast<double>(*save.ended_us - save.started_us) / 1e6;
  take_totals(record, save.at_fork, exit.totals, measured_);
  drop_unseen(record, exit);
  extend_curve(record, true);
  if (record.copied_bytes) {
    save.cost.take_copies(*record.copied_bytes + record.page_table_bytes.value_or(0));
    record.extra_memory_bytes = save.cost.peak_bytes();
    record.copied_after_exit_bytes = 0;
    if (&save == &open_.back()) copied_at_exit_ = exit.totals.cow_copied_bytes;
  }
  take_wait_status(record, exit.wait_status);
}

void SaveTracker::sampled(const SaveSample& now) {
  if (open_.empty() || open_.back().ended_us) return;
  OpenSave& save = open_.back();
  SaveRecord& record = save.record;
  save.latest_us = now.monotonic_us;
  if (now.child_cpu_ticks && now.child_cpu_ticks != save.cpu_ticks) {
    save.cpu_ticks = now.child_cpu_ticks;
    save.progressed_us = now.monotonic_us;
  }
  if (now.child_gone && record.probed) {
    if (!save.gone_since_us) save.gone_since_us = now.monotonic_us;
    if (now.monotonic_us - *save.gone_since_us < kExitEventWaitUs) return;
    save.ended_us = save.gone_since_us;
    record.outcome = SaveOutcome::kUnknown;
    if (!poll_) close_settled(nullptr);
    return;
  }
  record.duration_seconds = static_cast<double>(now.monotonic_us - save.started_us) / 1e6;
  take_memory(save, now);
  if (!record.probed) return;
  take_totals(record, save.at_fork, totals_of(now.kernel), measured_);
  extend_curve(record, false);
}

void SaveTracker::polled(const std::shared_ptr<const ServerPoll>& poll, bool probed) {
  for (OpenSave& save : open_) {
    if (poll->asked_us < save.forked_us) continue;
    const bool running = !save.ended_us || *save.ended_us > poll->monotonic_us;
    if (!save.classified) {
      save.record.kind = classify_save(save.before.get(), *poll, running && &save == &open_.back());
      save.record.dataset_bytes = dataset_at_fork(save.before.get(), *poll);
      save.classified = true;
    }
    const std::optional<int64_t> keys = poll->info.integer("current_save_keys_processed");
    if (std::exchange(save.keys_written, keys) != keys) save.progressed_us = poll->monotonic_us;
  }
  give_up_on_overtaken(poll->asked_us);
  follow_without_probes(*poll, probed);
  close_settled(poll.get());
  if (running() && poll->asked_us >= open_.back().forked_us) {
    take_reported_memory(open_.back(), poll->info, false);
  }
  poll_ = poll;
}

// Records are closed in order, so one whose end is never seen would hold up all the later ones.
void SaveTracker::give_up_on_overtaken(int64_t now_us) {
  for (size_t i = 0; i + 1 < open_.size(); ++i) {
    OpenSave& save = open_[i];
    if (save.ended_us || now_us - open_[i + 1].forked_us < kExitEventWaitUs) continue;
    save.ended_us = save.latest_us;
    save.overtaken = true;
    save.record.outcome = SaveOutcome::kUnknown;
    save.record.detail = "the next save began before its end was seen";
  }
}

SaveTracker::OpenSave SaveTracker::open_from_poll(const ServerPoll& poll, bool running) const {
  const SaveKind kind = classify_save(poll_.get(), poll, running);
  const bool rewrite = kind == SaveKind::kAof;
  const char* age_field =
      running ? (rewrite ? "aof_current_rewrite_time_sec" : "rdb_current_bgsave_time_sec")
              : (rewrite ? "aof_last_rewrite_time_sec" : "rdb_last_bgsave_time_sec");
  const double age = std::clamp(poll.info.number(age_field).value_or(0), 0.0, 1e9);
  const auto age_us = static_cast<int64_t>(age * 1e6);
  const bool forkless = !rewrite && is_forkless(poll.info, running);
  const std::optional<double> fork_us =
      forkless ? std::nullopt : poll.info.number("latest_fork_usec");
  return {.record = {.started_unix_ms = poll.unix_ms - age_us / 1000,
                     .kind = kind,
                     .duration_seconds = age,
                     .fork_seconds = fork_us ? std::optional(*fork_us / 1e6) : std::nullopt,
                     .dataset_bytes = dataset_at_fork(poll_.get(), poll)},
          .started_us = poll.monotonic_us - age_us,
          .forked_us = poll_ ? poll.monotonic_us : poll.monotonic_us - age_us,
          .latest_us = poll.monotonic_us,
          .before = poll_,
          .classified = true,
          .forkless = forkless,
          .progressed_us = poll.monotonic_us};
}

void SaveTracker::follow_without_probes(const ServerPoll& poll, bool probed) {
  const bool running = child_running(poll.info);
  const int forks = poll_ ? forks_between(*poll_, poll) : 0;
  const int forkless = poll_ ? forkless_saves_between(*poll_, poll) : 0;
  for (OpenSave& save : open_) {
    if (save.record.probed || save.ended_us || (running && forks + forkless == 0)) continue;
    save.ended_us = poll.asked_us;
    save.record.outcome = SaveOutcome::kUnknown;
    save.record.duration_seconds = static_cast<double>(poll.monotonic_us - save.started_us) / 1e6;
  }
  // Probes see every fork but one from before the agent first looked.
  const bool sees_forks = probed && (poll_ || !open_.empty());
  const bool follows = running && (!sees_forks || is_forkless(poll.info, true));
  const int unseen = std::min<int>(forkless + (sees_forks ? 0 : forks), kMostOpenSaves);
  for (int left = unseen - (follows ? 1 : 0); left > 0; --left) {
    OpenSave& save = open_.emplace_back(open_from_poll(poll, false));
    save.ended_us = poll.asked_us;
    save.record.outcome = SaveOutcome::kUnknown;
    if (left > 1 || running) save.record.fork_seconds.reset();
  }
  if (follows && (open_.empty() || open_.back().ended_us))
    open_.push_back(open_from_poll(poll, true));
}

// Whether the server has dealt with the end of the oldest open save's child.
bool SaveTracker::server_has_judged(const ServerPoll& poll) const {
  return !child_running(poll.info) || (open_.size() > 1 && poll.asked_us >= open_[1].forked_us);
}

void SaveTracker::take_verdict(OpenSave& save, const ServerPoll& poll) const {
  SaveRecord& record = save.record;
  if (record.outcome == SaveOutcome::kUnknown ||
      (may_still_fail(record) && server_has_judged(poll))) {
    take_reported_result(record, poll.info);
  }
  if (save.before && rise(*save.before, poll, "saves_abandoned") > 0 &&
      (!record.probed || record.outcome != SaveOutcome::kOk)) {
    record.outcome = SaveOutcome::kAbandoned;
    record.detail = "the server gave it up; its log says why";
  }
  // A diskless sync may leave the figure of the last save as it was.
  if (record.outcome == SaveOutcome::kOk && record.kind != SaveKind::kSync) {
    take_reported_memory(save, poll.info, true);
  }
}

void SaveTracker::close_settled(const ServerPoll* poll) {
  while (!open_.empty() && open_.front().ended_us &&
         (poll == nullptr || poll->asked_us >= *open_.front().ended_us)) {
    OpenSave& save = open_.front();
    // The server's status is that of the last child to have ended.
    const bool last = open_.size() == 1 || !open_[1].ended_us;
    if (poll != nullptr && last && !save.overtaken) {
      if (needs_verdict(save.record) && !server_has_judged(*poll) &&
          poll->asked_us - *save.ended_us < kVerdictWaitUs) {
        return;
      }
      take_verdict(save, *poll);
    }
    finished_.push_back(std::move(save.record));
    open_.pop_front();
  }
}

void SaveTracker::server_lost() {
  poll_.reset();
  for (OpenSave& save : open_) {
    // A probed child outlives its parent, and the kernel will still tell how it ends.
    if (save.ended_us || (save.record.probed && &save == &open_.back())) continue;
    save.ended_us = save.latest_us;
    save.record.outcome = SaveOutcome::kUnknown;
    save.record.detail = "the server went away";
  }
  close_settled(nullptr);
}

std::optional<SaveRecord> SaveTracker::running() const {
  if (open_.empty() || open_.back().ended_us) return std::nullopt;
  return open_.back().record;
}

std::optional<int64_t> SaveTracker::open_since_unix_ms() const {
  if (open_.empty()) return std::nullopt;
  return open_.back().record.started_unix_ms;
}

std::optional<double> SaveTracker::no_progress_seconds() const {
  if (open_.empty() || open_.back().ended_us) return 0;
  // A count of keys alone will not do: it stands still for as long as one huge value takes.
  if (!open_.back().cpu_ticks) return std::nullopt;
  return std::max(0.0,
                  static_cast<double>(open_.back().latest_us - open_.back().progressed_us) / 1e6);
}

bool SaveTracker::wants_poll() const {
  return !open_.empty() && (open_.front().ended_us || !open_.back().classified);
}

std::optional<int64_t> SaveTracker::copied_after_exit(const KernelFigures& kernel) const {
  if (!copied_at_exit_ || !kernel.cow || !open_.empty()) return std::nullopt;
  return std::max<int64_t>(0, static_cast<int64_t>(kernel.cow->copied_bytes - *copied_at_exit_));
}

}  // namespace cowbell::agent
