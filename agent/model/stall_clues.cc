#include "agent/model/stall_clues.h"

namespace cowbell::agent {

std::string StallClues::pause() const {
  const std::string asked = pause_between(before.get(), after.get());
  return asked.empty() ? pause_seen : asked;
}

std::string pause_between(const ServerPoll* before, const ServerPoll* after) {
  if (before == nullptr || after == nullptr) return "";
  const auto was_called = [&](std::string_view field) {
    const auto calls = [&](const ServerPoll* poll) {
      const Info row = Info::parse_pairs(poll->info.text(field));
      return row.integer("calls").value_or(0) - row.integer("failed_calls").value_or(0);
    };
    return calls(after) > calls(before);
  };
  const auto ever = [&](std::string_view field, std::string_view resting) {
    return std::ranges::any_of(std::array{before, after}, [&](const ServerPoll* poll) {
      return !poll->info.text(field).empty() && poll->info.text(field) != resting;
    });
  };
  if (ever("master_failover_state", "no-failover") || was_called("cmdstat_failover")) {
    return "a failover";
  }
  if (was_called("cmdstat_client|pause")) return "CLIENT PAUSE";
  // One that is aborted counts as a failed call.
  if (ever("shutdown_in_milliseconds", "") ||
      before->info.text("cmdstat_shutdown") != after->info.text("cmdstat_shutdown")) {
    return "a shutdown that waited for replicas";
  }
  // Valkey says so, whatever the reason.
  return ever("paused_actions", "none") ? "a pause" : "";
}

}  // namespace cowbell::agent
