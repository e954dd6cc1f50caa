#include <fmt/core.h>

#include "agent/tuner/rules.h"

namespace cowbell::agent {
namespace {

// Below this a fork takes a millisecond or two, whatever the page size.
constexpr int64_t kSmallestHeapWorthIt = 64 << 20;
constexpr double kSlowForkSeconds = 0.02;
constexpr const char* kFasterForks =
    "Forks copy one page-table entry for each 2 MB, and take about a tenth of the time.";

bool is_cowbell(const Evidence& evidence) { return evidence.info().product() == "cowbell"; }

// Says what a fork costs this server, if it forks at all and is large enough to care.
std::optional<std::string> fork_cost(const Evidence& evidence) {
  const ProcessStatus& status = evidence.state.status;
  const int64_t heap = status.anonymous_bytes.value_or(0);
  if (heap < kSmallestHeapWorthIt) return std::nullopt;
  if (const auto fork = evidence.latest_fork_seconds()) {
    return fmt::format("The latest fork of its {} MiB heap took {:.1f} ms.", heap >> 20,
                       1000 * *fork);
  }
  if (evidence.config("save").empty() && !evidence.info().flag("aof_enabled")) return std::nullopt;
  return fmt::format("Each save will copy the {} KiB of page tables of its {} MiB heap.",
                     status.page_table_bytes.value_or(0) >> 10, heap >> 20);
}

bool opted_out_of_a_gain(const Evidence& evidence) {
  return evidence.state.status.thp_enabled == false && !is_cowbell(evidence) &&
         evidence.state.host->can_collapse;
}

std::optional<Proposal> propose_collapse(const Evidence& evidence) {
  const auto cost = fork_cost(evidence);
  if (!cost || is_cowbell(evidence)) return std::nullopt;
  return Proposal{"on", *cost, kFasterForks};
}

std::optional<Proposal> propose_thp_mode(const Evidence& evidence) {
  const TargetState& state = evidence.state;
  if (state.thp && state.thp->kind == ThpVerdict::Kind::kCopiesHugePages) {
    if (evidence.value == "never") return std::nullopt;
    return Proposal{"never", state.thp->meaning,
                    "After a restart of the server, such a write copies one base page."};
  }
  const auto cost = fork_cost(evidence);
  if (evidence.value == "always" && cost && opted_out_of_a_gain(evidence)) {
    return Proposal{"madvise", *cost + " Under THP=always the server opts out of huge pages.",
                    "After a restart the server no longer opts out, so its heap can be collapsed."};
  }
  const Trouble stalls = evidence.stalls(StallCause::kReclaim);
  if (evidence.value == "always" && state.status.thp_enabled != false && stalls.recurs() &&
      !is_cowbell(evidence)) {
    return Proposal{"madvise", stalls.told_as("stalls in reclaim or compaction"),
                    "The server's page faults stop asking for huge pages."};
  }
  if (evidence.value == "never" && cost && state.host->can_collapse &&
      evidence.latest_fork_seconds().value_or(0) >= kSlowForkSeconds) {
    return Proposal{"madvise", *cost + " THP=never rules out huge pages.",
                    is_cowbell(evidence)
                        ? "After a restart the server keeps its heap on huge pages."
                        : "The heap can be collapsed. Only programs that ask get huge pages."};
  }
  return std::nullopt;
}

std::optional<Proposal> propose_restart(const Evidence& evidence) {
  const auto cost = fork_cost(evidence);
  if (!cost || !opted_out_of_a_gain(evidence) ||
      evidence.state.host->thp.huge_page_mode != "madvise") {
    return std::nullopt;
  }
  return Proposal{"restarted",
                  *cost + " THP is madvise, but the process opted out of huge pages as it started.",
                  "Its heap can then be collapsed. Data that is not saved is lost in a restart."};
}

std::optional<Proposal> propose_defrag(const Evidence& evidence) {
  const auto& mode = evidence.state.host->thp.huge_page_mode;
  const bool asks = is_cowbell(evidence);
  const bool faults_take_huge_pages = evidence.state.status.thp_enabled != false &&
                                      (mode == "always" || (asks && mode == "madvise"));
  const bool faults_wait =
      evidence.value == "always" || (asks && evidence.value.ends_with("madvise"));
  const Trouble stalls = evidence.stalls(StallCause::kReclaim);
  if (!faults_take_huge_pages || !faults_wait || !stalls.recurs()) return std::nullopt;
  return Proposal{"defer", stalls.told_as("stalls in reclaim or compaction"),
                  "A fault that finds no free huge page takes a base page instead of waiting."};
}

std::optional<Proposal> propose_max_ptes_shared(const Evidence& evidence) {
  if (evidence.value_as_number() <= 256) return std::nullopt;
  const char* gain = "A save copies base pages only: khugepaged leaves shared ranges alone.";
  for (const SaveRecord* save : evidence.recent_saves()) {
    if (save->amplification.value_or(1) < 2) continue;
    return Proposal{
        "256",
        fmt::format("A save copied {:.0f} times what its writes needed.", *save->amplification),
        gain};
  }
  const auto& verdict = evidence.state.thp;
  if (!verdict || verdict->kind != ThpVerdict::Kind::kCollapsesShared) return std::nullopt;
  return Proposal{"256", verdict->meaning, gain};
}

}  // namespace

std::span<const Rule> huge_page_rules() {
  static constexpr std::array kRules{
      Rule{"thp-enabled", propose_thp_mode},
      Rule{"restart", propose_restart},
      Rule{kCollapseKnob, propose_collapse},
      Rule{"thp-defrag", propose_defrag},
      Rule{"max-ptes-shared", propose_max_ptes_shared},
  };
  return kRules;
}

}  // namespace cowbell::agent
