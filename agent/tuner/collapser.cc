#include "agent/tuner/collapser.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "agent/tuner/heap_split.h"

namespace cowbell::agent {
namespace {

// So collapsing adds at most 4% to a range.
constexpr uint64_t kNearlyFullBytes = kHugePageBytes / 26 * 25;
constexpr int64_t kReserveBytes = 16 << 20;
// On a busy host most of a slow step is a wait for a core, which a rest in proportion would treble.
constexpr int64_t kLongestRestUs = 8'000;
constexpr int kRetryRounds = 5;
constexpr int64_t kFirstRetryUs = 50'000;
constexpr int64_t kRefreshUs = 60'000'000;
constexpr int64_t kAfterObstacleUs = 5'000'000;
constexpr size_t kRangesScannedPerStep = 64;
// A fork that races a call has all of these copied, which must fit in the reserve.
constexpr size_t kRangesPerCall = 4;
constexpr double kHarmfulStallSeconds = 0.1;

// The most that split huge pages would hold back, from a fork until the end of the next pass.
int64_t hidden_memory_bytes(const TargetState& state) {
  if (!copies_split_huge_pages(state.host->kernel)) return 0;
  constexpr double kRebuildSeconds = 20;
  constexpr double kAssumedSaveSeconds = 40;
  const double bytes_per_second = state.activity ? 4096.0 * state.activity->changes : 0;
  const int64_t in_save =
      state.forecast.extra_memory_bytes.value_or(int64_t(bytes_per_second * kAssumedSaveSeconds));
  return std::min(state.status.anonymous_bytes.value_or(0),
                  in_save + int64_t(bytes_per_second * kRebuildSeconds));
}

// Resident memory that the server does not account for.
int64_t heap_overhead(const TargetState& state) {
  return state.status.anonymous_bytes.value_or(0) -
         state.poll->info.integer("used_memory").value_or(0);
}

}  // namespace

std::optional<std::string> collapse_obstacle(const TargetState& state) {
  if (!state.poll) return "the server is down";
  if (state.poll->info.product() == "cowbell") return "this server keeps its own huge pages";
  if (!state.process) return "the server's process is not known: " + state.why_no_process;
  const Host& host = *state.host;
  if (!host.can_collapse) return "this kernel lacks MADV_COLLAPSE, which came with Linux 6.1";
  if (!host.thp.huge_page_mode) return "this kernel has no transparent huge pages";
  if (host.thp.huge_page_mode == "never") return "THP is set to never";
  if (state.status.thp_enabled != false) return std::nullopt;
  return host.thp.mode == "always"
             ? "the server opted out of huge pages, as stock Redis does under THP=always; set "
               "madvise, then restart it"
             : "the server opted out of huge pages as it started; restart it";
}

int64_t Collapser::give_up_for(int64_t microseconds, std::string obstacle) {
  status_.obstacle = std::move(obstacle);
  status_.ready = false;
  pass_.reset();
  next_pass_us_ = clock_.monotonic_us() + microseconds;
  return kIdleUs;
}

int64_t Collapser::step(const TargetState& state) {
  if (!status_.harm.empty()) return kIdleUs;
  if (auto obstacle = collapse_obstacle(state)) return give_up_for(0, std::move(*obstacle));
  // A child that came and went between two steps shows only in this count.
  const int64_t forks = state.poll->info.integer("total_forks").value_or(0);
  const bool forked =
      pass_ ? forks != pass_->forks : status_.ready && forks != rebuilt_after_forks_;
  if (state.running_save || state.availability == Availability::kLoading) return give_up_for(0, "");
  if (forked) give_up_for(0, "");
  if (!pass_ && clock_.monotonic_us() < next_pass_us_) return kIdleUs;
  if (pages_->has_child()) return give_up_for(0, "");

  if (!pass_) {
    begin_pass(state, forks);
    return 0;
  }
  return pass_->ranges.empty() ? end_round(state) : collapse_next();
}

void Collapser::begin_pass(const TargetState& state, int64_t forks) {
  const Result<std::vector<uint64_t>> ranges = pages_->ranges();
  if (!ranges) {
    give_up_for(kAfterObstacleUs, ranges.error().message);
    return;
  }
  pass_ = Pass{.ranges = {ranges->begin(), ranges->end()},
               .forks = forks,
               .began_unix_ms = clock_.unix_ms(),
               .resident_before = state.status.anonymous_bytes.value_or(0),
               .overhead_before = heap_overhead(state)};
  const int64_t needed = hidden_memory_bytes(state) + kReserveBytes;
  if (const int64_t headroom = pages_->headroom_bytes(); headroom < needed) {
    pass_->no_new_ranges = fmt::format(
        "huge pages could need {} MiB more around a save on this kernel, and {} MiB are free",
        needed >> 20, headroom >> 20);
  }
}

bool Collapser::is_wanted(const Pass& pass, uint64_t range) {
  return (!pass.no_new_ranges || resumed_ || were_huge_.contains(range)) &&
         pages_->own_bytes(range) >= kNearlyFullBytes;
}

// The next wanted ranges that lie side by side. Empty if none is near.
std::vector<uint64_t> Collapser::take_run(Pass& pass) {
  const size_t longest = pass.singly > 0 ? 1 : kRangesPerCall;
  if (pass.singly > 0) --pass.singly;
  std::vector<uint64_t> run;
  for (size_t scanned = 0; scanned < kRangesScannedPerStep && !pass.ranges.empty(); ++scanned) {
    const uint64_t range = pass.ranges.front();
    if (run.size() == longest || (!run.empty() && range != run.back() + kHugePageBytes)) break;
    pass.ranges.pop_front();
    if (is_wanted(pass, range)) run.push_back(range);
  }
  return run;
}

int64_t Collapser::collapse_next() {
  const int64_t began_us = clock_.monotonic_us();
  Pass& pass = *pass_;
  const std::vector<uint64_t> run = take_run(pass);
  if (!run.empty() && pages_->headroom_bytes() < kReserveBytes) {
    return give_up_for(kAfterObstacleUs, "less than 16 MiB of memory are free");
  }
  const int error = run.empty() ? 0 : pages_->collapse(run.front(), run.size());
  if (error == EPERM || error == EACCES || error == ENOSYS) {
    ++status_.errors;
    status_.denied = true;
    const char* what = "process_madvise, which needs CAP_SYS_NICE and CAP_SYS_PTRACE, failed";
    return give_up_for(kRefreshUs, fail_errno(what, error).value().message);
  }
  if (error == 0) {
    collapsed_ |= !run.empty();
    pass.huge.insert(run.begin(), run.end());
    were_huge_.insert(run.begin(), run.end());
  } else if (run.size() > 1) {
    // The kernel does not say which of them failed, and the others may be huge now.
    collapsed_ = true;
    pass.ranges.insert(pass.ranges.begin(), run.begin(), run.end());
    pass.singly = run.size();
  } else {
    ++status_.errors;
    pass.last_error = error;
    // A page was in use by the kernel, or no huge page could be had or charged.
    if ((error == EAGAIN || error == ENOMEM || error == EBUSY) && pass.round < kRetryRounds) {
      pass.to_retry.push_back(run[0]);
    } else {
      ++pass.failed;
      if (resumed_ || were_huge_.contains(run[0])) pass.still_split.insert(run[0]);
    }
  }
  const int64_t spent_us = clock_.monotonic_us() - began_us;
  status_.busy_seconds += double(spent_us) / 1e6;
  return std::min(2 * spent_us, kLongestRestUs);
}

int64_t Collapser::end_round(const TargetState& state) {
  Pass& pass = *pass_;
  if (!pass.to_retry.empty()) {
    pass.ranges = std::exchange(pass.to_retry, {});
    return kFirstRetryUs << pass.round++;
  }
  status_.huge_bytes = int64_t(pass.huge.size() * kHugePageBytes);
  status_.failed_bytes = pass.failed * int64_t(kHugePageBytes);
  if (pass.huge.empty() && pass.no_new_ranges) {
    return give_up_for(kAfterObstacleUs, *pass.no_new_ranges);
  }
  if (pass.huge.empty() && pass.failed > 0) {
    return give_up_for(kRefreshUs,
                       fail_errno("no range could be collapsed", pass.last_error).value().message);
  }
  if (pass.forks != rebuilt_after_forks_) {
    ++status_.rebuilds;
    look_for_harm(state);
  }
  rebuilt_after_forks_ = pass.forks;
  were_huge_ = std::move(pass.huge);
  were_huge_.merge(pass.still_split);
  resumed_ = false;
  status_.ready = true;
  status_.obstacle.clear();
  next_pass_us_ = clock_.monotonic_us() + (pass.failed > 0 ? kRefreshUs / 4 : kRefreshUs);
  pass_.reset();
  return kIdleUs;
}

void Collapser::look_for_harm(const TargetState& state) {
  const int64_t grown = heap_overhead(state) - pass_->overhead_before;
  // Freed data also adds to the overhead, but does not make the process larger.
  const int64_t larger = state.status.anonymous_bytes.value_or(0) - pass_->resident_before;
  if (std::min(grown, larger) > kReserveBytes + pass_->resident_before / 10) {
    status_.harm = fmt::format("a pass added {} MiB to the process", std::min(grown, larger) >> 20);
  }
  double longest = 0;
  for (const StallRecord& stall : *state.stalls) {
    const bool could_be_ours =
        stall.cause == StallCause::kUnknown || stall.cause == StallCause::kBlocked ||
        stall.cause == StallCause::kReclaim || stall.cause == StallCause::kCow;
    if (could_be_ours && stall.started_unix_ms >= pass_->began_unix_ms) {
      longest = std::max(longest, stall.duration_seconds);
    }
  }
  passes_with_stalls_ = longest >= kHarmfulStallSeconds ? passes_with_stalls_ + 1 : 0;
  if (passes_with_stalls_ == 3) {
    status_.harm = fmt::format("the server stalled in three passes in a row, last for {:.0f} ms",
                               1000 * longest);
  }
}

}  // namespace cowbell::agent
