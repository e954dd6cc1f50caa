#include "agent/tuner/windows.h"

#include <numeric>

#include "agent/model/server_figures.h"

namespace cowbell::agent {
namespace {

// Fewer events than this make a ratio too noisy to compare.
constexpr double kFewestForRatio = 200;

double saves_that_ended(const Totals& totals, std::initializer_list<SaveOutcome> outcomes) {
  int64_t count = 0;
  for (const auto& of_kind : totals.saves) {
    for (const SaveOutcome outcome : outcomes) count += of_kind[size_t(outcome)];
  }
  return double(count);
}

void add_server_signals(Window& window, const ServerPoll& first, const ServerPoll& last) {
  const double seconds = double(last.monotonic_us - first.monotonic_us) / 1e6;
  if (seconds <= 0) return;
  const auto rise = [&](std::string_view field) {
    return last.info.number(field).value_or(0) - first.info.number(field).value_or(0);
  };
  const double commands = rise("total_commands_processed");
  if (commands < 0) return;  // CONFIG RESETSTAT.
  const double cpu = rise("used_cpu_user") + rise("used_cpu_sys");
  const double misses = rise("keyspace_misses");
  const double reads = misses + rise("keyspace_hits");

  auto& signals = window.signals;
  signals["commands_per_second"] = commands / seconds;
  signals["cpu_share"] = cpu / seconds;
  signals["evictions_per_second"] = rise("evicted_keys") / seconds;
  signals["expiries_per_second"] = rise("expired_keys") / seconds;
  signals["expiry_caps_per_second"] = rise("expired_time_cap_reached_count") / seconds;
  signals["over_limit_share"] = rise("total_eviction_exceeded_time") / 1000 / seconds;
  signals["oom_errors"] = oom_errors(last.info) - oom_errors(first.info);
  if (commands >= kFewestForRatio) signals["cpu_us_per_command"] = 1e6 * cpu / commands;
  if (reads >= kFewestForRatio) signals["miss_ratio"] = misses / reads;
  if (const auto stale = last.info.number("expired_stale_perc")) signals["stale_percent"] = *stale;
  const auto used = last.info.number("used_memory");
  const auto resident = last.info.number("used_memory_rss");
  if (used && resident) signals["overhead_mb"] = std::max(0.0, *resident - *used) / 1e6;
}

Window window_between(const TargetState& first, const TargetState& last, int64_t began_ms,
                      int64_t ended_ms) {
  const auto rise = [&](const auto& total_of) { return total_of(last) - total_of(first); };
  const auto stalled = [](const TargetState& state) {
    const auto& seconds = state.totals.stall_seconds;
    return std::accumulate(seconds.begin(), seconds.end(), 0.0);
  };
  const auto saved = [](const TargetState& state) {
    return saves_that_ended(state.totals, {SaveOutcome::kOk});
  };
  const auto failed = [](const TargetState& state) {
    return saves_that_ended(state.totals,
                            {SaveOutcome::kFailed, SaveOutcome::kKilled, SaveOutcome::kAbandoned}) -
           double(state.totals.cancelled_saves);
  };
  const bool same_run =
      first.poll && last.poll && first.poll->info.text("run_id") == last.poll->info.text("run_id");
  Window window{began_ms,
                ended_ms,
                {{"stalled_share", 1000 * rise(stalled) / double(ended_ms - began_ms)},
                 {"saves", rise(saved)},
                 {"failed_saves", rise(failed)},
                 {"went_down", same_run ? 0 : 1}}};
  if (same_run) add_server_signals(window, *first.poll, *last.poll);
  return window;
}

}  // namespace

std::optional<double> Window::find(std::string_view signal) const {
  const auto found = signals.find(signal);
  return found == signals.end() ? std::nullopt : std::optional(found->second);
}

bool WindowRecorder::observe(const std::shared_ptr<const TargetState>& state, int64_t now_ms) {
  if (!first_ || (!first_->poll && state->poll && windows_.empty())) {
    first_ = state;
    began_ms_ = now_ms;
    observations_ = unanswered_ = 0;
    return false;
  }
  ++observations_;
  unanswered_ += state->availability != Availability::kUp;
  if (now_ms - began_ms_ < length_ms_) return false;

  windows_.push_back(window_between(*first_, *state, began_ms_, now_ms));
  windows_.back().signals["unanswered_share"] = double(unanswered_) / observations_;
  if (windows_.size() > kKept) windows_.pop_front();
  first_ = state;
  began_ms_ = now_ms;
  observations_ = unanswered_ = 0;
  return true;
}

}  // namespace cowbell::agent
