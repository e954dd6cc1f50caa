#include "agent/model/stall_findings.h"

#include <fmt/core.h>

#include <map>

#include "agent/model/stall_advice.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kRecentStallsMs = 3'600'000;
constexpr double kStallToWarnOfSeconds = 0.5;

struct StallsOfCause {
  int count = 0;
  int coinciding = 0;
  const StallRecord* longest = nullptr;
  std::map<std::string_view, std::string_view> patterns;  // The latest, by command.
  std::string_view coincides;                             // The latest.
};

std::string evidence_of(const StallsOfCause& stalls) {
  std::string text = fmt::format("{} in the last hour", stalls.count);
  for (const auto& [command, pattern] : stalls.patterns) {
    text += fmt::format(", {}{}{}", command, command.empty() ? "" : " ", pattern);
  }
  if (stalls.coinciding > 0) {
    text += fmt::format("; {} while another server saved, last during {}", stalls.coinciding,
                        stalls.coincides);
  }
  return fmt::format("{}. The longest took {}: {}. See `cowbell report --stall {}`.", text,
                     duration_text(stalls.longest->duration_seconds), stalls.longest->evidence,
                     stalls.longest->id);
}

}  // namespace

void examine_stalls(const TargetState& state, int64_t now_unix_ms, std::vector<Finding>& findings) {
  std::array<StallsOfCause, kStallCauseNames.size()> by_cause;
  for (const StallRecord& stall : *state.stalls) {
    if (now_unix_ms - stall.started_unix_ms > kRecentStallsMs) continue;
    StallsOfCause& stalls = by_cause[size_t(stall.cause)];
    ++stalls.count;
    if (stalls.longest == nullptr || stall.duration_seconds > stalls.longest->duration_seconds) {
      stalls.longest = &stall;
    }
    if (!stall.pattern.empty()) stalls.patterns[stall.command] = stall.pattern;
    if (!stall.coincides.empty()) {
      stalls.coincides = stall.coincides;
      ++stalls.coinciding;
    }
  }
  for (const StallsOfCause& stalls : by_cause) {
    if (stalls.longest == nullptr) continue;
    const bool is_long = stalls.longest->duration_seconds >= kStallToWarnOfSeconds;
    findings.push_back({fmt::format("{}_stalls", name_of(stalls.longest->cause)),
                        is_long ? Severity::kWarning : Severity::kNote, evidence_of(stalls),
                        std::string(advice_for(*stalls.longest))});
  }
}

}  // namespace cowbell::agent
