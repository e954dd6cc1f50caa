#include "agent/model/probed_save.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace cowbell::agent {
namespace {

constexpr size_t kCurvePoints = 64;

// A stock server cancels with SIGUSR1. Its child then exits with 255, if it has a handler yet.
bool was_cancelled_by_parent(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGUSR1
                                  : WEXITSTATUS(wait_status) == 255;
}

std::optional<double> seconds_of_ns(std::optional<uint64_t> nanoseconds) {
  return nanoseconds ? std::optional(static_cast<double>(*nanoseconds) / 1e9) : std::nullopt;
}

}  // namespace

SaveRecord record_of_fork(const ForkEvent& fork, std::optional<int64_t> throttled_us) {
  SaveRecord record{.probed = true,
                    .duration_seconds = static_cast<double>(fork.duration_ns) / 1e9,
                    .fork_seconds = seconds_of_ns(fork.duration_ns),
                    .fork_page_table_seconds = seconds_of_ns(fork.page_table_copy_ns),
                    .fork_reclaim_seconds = seconds_of_ns(fork.reclaim_ns),
                    .fork_off_cpu_seconds = seconds_of_ns(fork.off_cpu_ns),
                    .page_table_bytes = static_cast<int64_t>(fork.page_table_bytes)};
  if (throttled_us && fork.off_cpu_ns) {
    record.fork_throttled_seconds =
        seconds_of_ns(std::min<uint64_t>(*fork.off_cpu_ns, *throttled_us * 1000));
  }
  if (fork.child_pid == 0) {
    record.outcome = SaveOutcome::kFailed;
    record.detail = fmt::format("fork failed: {}", std::strerror(fork.error));
  }
  return record;
}

CopyTotals totals_of(const KernelFigures& kernel) {
  CopyTotals totals{.cow_faults = kernel.cow.value_or(CowFigures()).faults,
                    .cow_copied_bytes = kernel.cow.value_or(CowFigures()).copied_bytes,
                    .cow_fault_ns = kernel.cow_fault_duration.value_or(KernelHistogram()).sum_ns,
                    .collapse_copied_bytes =
                        kernel.thp_collapses.value_or(CollapseFigures()).copied_bytes_while_child,
                    .thp_splits = kernel.thp_splits.value_or(0)};
  for (const KernelHistogram& file : kernel.syncs.value_or(SyncFigures()).duration) {
    totals.syncs += file.count();
    totals.sync_ns += file.sum_ns;
  }
  return totals;
}

void take_totals(SaveRecord& record, const CopyTotals& at_fork, const CopyTotals& totals,
                 const KernelFigures& measured) {
  const auto since_fork = [&](uint64_t CopyTotals::*figure) {
    return std::max<int64_t>(0, static_cast<int64_t>(totals.*figure - at_fork.*figure));
  };
  if (measured.cow) {
    const int64_t faults = since_fork(&CopyTotals::cow_faults);
    const int64_t copied =
        since_fork(&CopyTotals::cow_copied_bytes) + since_fork(&CopyTotals::collapse_copied_bytes);
    record.cow_faults = faults;
    record.copied_bytes = copied;
    if (faults > 0 && measured.thp_collapses) {
      record.amplification =
          static_cast<double>(copied) / static_cast<double>(faults * sysconf(_SC_PAGESIZE));
    }
  }
  if (measured.cow_fault_duration) {
    record.fault_seconds = seconds_of_ns(since_fork(&CopyTotals::cow_fault_ns));
  }
  if (measured.thp_splits) record.thp_splits = since_fork(&CopyTotals::thp_splits);
  if (measured.syncs) {
    record.syncs = since_fork(&CopyTotals::syncs);
    record.sync_seconds = seconds_of_ns(since_fork(&CopyTotals::sync_ns));
  }
}

void drop_unseen(SaveRecord& record, const ChildExitEvent& exit) {
  if (exit.copies_unseen) {
    record.cow_faults = record.copied_bytes = record.thp_splits = std::nullopt;
    record.fault_seconds = record.amplification = std::nullopt;
    record.copy_curve.clear();
  }
  if (exit.syncs_unseen) {
    record.syncs.reset();
    record.sync_seconds.reset();
  }
}

void extend_curve(SaveRecord& record, bool last) {
  if (!record.copied_bytes) return;
  std::vector<CopyPoint>& curve = record.copy_curve;
  std::erase_if(curve, [&](const CopyPoint& at) { return at.seconds > record.duration_seconds; });
  if (!last && !curve.empty() &&
      record.duration_seconds - curve.back().seconds < record.duration_seconds / kCurvePoints) {
    return;
  }
  if (curve.size() == kCurvePoints) {
    for (size_t i = 0; i < kCurvePoints / 2; ++i) curve[i] = curve[2 * i];
    curve.resize(kCurvePoints / 2);
  }
  curve.push_back({record.duration_seconds, *record.copied_bytes});
}

void take_wait_status(SaveRecord& record, int wait_status) {
  if (was_cancelled_by_parent(wait_status)) {
    record.outcome = SaveOutcome::kKilled;
    record.detail = "cancelled by the server";
  } else if (WIFSIGNALED(wait_status)) {
    record.outcome = SaveOutcome::kKilled;
    record.detail =
        fmt::format("signal {} ({})", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
  } else if (WEXITSTATUS(wait_status) != 0) {
    record.outcome = SaveOutcome::kFailed;
    record.detail = fmt::format("exit status {}", WEXITSTATUS(wait_status));
  } else {
    record.outcome = SaveOutcome::kOk;
  }
}

}  // namespace cowbell::agent
