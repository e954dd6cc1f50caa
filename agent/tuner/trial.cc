#include "agent/tuner/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace cowbell::agent {
namespace {

struct Guard {
  std::string_view signal;
  double factor;
  double margin;
  bool needs_like_load = false;
};

constexpr std::array kGuards{
    Guard{"stalled_share", 1.5, 0.005},   Guard{"unanswered_share", 1.5, 0.1},
    Guard{"oom_errors", 1.5, 0},          Guard{"cpu_us_per_command", 1.25, 0, true},
    Guard{"miss_ratio", 1.1, 0.01, true}, Guard{"overhead_mb", 1.5, 64},
};

std::vector<double> sorted_values(const Windows& windows, std::string_view signal) {
  std::vector<double> values;
  for (const Window& window : windows) {
    if (const auto value = window.find(signal)) values.push_back(*value);
  }
  std::sort(values.begin(), values.end());
  return values;
}

double middle_of(const std::vector<double>& sorted) {
  return sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 2];
}

bool ever(const Windows& windows, std::string_view signal) {
  return std::any_of(windows.begin(), windows.end(),
                     [&](const Window& window) { return window[signal] > 0; });
}

// Empty if either side lacks the signal.
std::string movement(const Windows& before, const Windows& after, std::string_view signal) {
  const auto was = sorted_values(before, signal);
  const auto is = sorted_values(after, signal);
  if (was.empty() || is.empty()) return "";
  return fmt::format("{} {:.3g} -> {:.3g}", signal, middle_of(was), middle_of(is));
}

bool is_worse(const Guard& guard, const Windows& before, const Windows& after) {
  const auto was = sorted_values(before, guard.signal);
  if (was.empty()) return false;
  double factor = guard.factor;
  if (guard.needs_like_load) {
    const double load_was = middle_of(sorted_values(before, "commands_per_second"));
    const double load_is = middle_of(sorted_values(after, "commands_per_second"));
    // A server that has gone quiet spreads its fixed costs over fewer commands. One that is as
    // busy as before and gets less done has no such excuse.
    const bool as_busy = middle_of(sorted_values(after, "cpu_share")) > 0.8;
    if (load_is < load_was && !as_busy) factor *= load_was / std::max(load_is, 1.0);
  }
  return middle_of(sorted_values(after, guard.signal)) > was.back() * factor + guard.margin;
}

Trial::Verdict judge_server(const Knob& knob, const Windows& before, Windows after,
                            int64_t began_ms) {
  using Verdict = Trial::Verdict;
  std::erase_if(after, [&](const Window& window) { return window.ended_ms <= began_ms; });
  if (ever(after, "went_down")) return {Verdict::kHarmful, "the server went down"};
  if (ever(after, "failed_saves") && !ever(before, "failed_saves")) {
    return {Verdict::kHarmful, "a save failed"};
  }
  std::erase_if(after, [&](const Window& window) { return window.began_ms < began_ms; });
  if (after.size() < kTrialWindows) return {};

  for (const Guard& guard : kGuards) {
    if (is_worse(guard, before, after)) {
      return {Verdict::kHarmful, movement(before, after, guard.signal)};
    }
  }
  std::string account = "no harm seen";
  for (const std::string_view signal : {knob.goal, {"stalled_share"}, {"cpu_us_per_command"}}) {
    if (const std::string moved = movement(before, after, signal); !moved.empty()) {
      account += ", " + moved;
    }
  }
  if (!ever(after, "saves")) account += "; no save ended during the trial";
  return {Verdict::kHarmless, account};
}

}  // namespace

Trial::Trial(const Knob& knob, const Servers& servers, int64_t now_ms)
    : knob_(&knob), began_ms_(now_ms) {
  for (const auto& [target, windows] : servers) {
    if (windows.size() < kTrialWindows) continue;
    Windows latest(windows.end() - kTrialWindows, windows.end());
    if (!ever(latest, "went_down")) before_[target] = std::move(latest);
  }
}

Trial::Verdict Trial::judge(const Servers& servers) const {
  Verdict whole{Verdict::kHarmless};
  for (const auto& [target, before] : before_) {
    const auto found = servers.find(target);
    Verdict one = found == servers.end() ? Verdict{Verdict::kHarmful, "it is no longer watched"}
                                         : judge_server(*knob_, before, found->second, began_ms_);
    if (knob_->scope == KnobScope::kHost) one.account = target + ": " + one.account;
    if (one.kind == Verdict::kHarmful) return one;
    if (one.kind == Verdict::kPending) whole.kind = Verdict::kPending;
    whole.account.append(whole.account.empty() ? "" : ". ").append(one.account);
  }
  return whole;
}

}  // namespace cowbell::agent
