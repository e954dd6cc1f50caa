#include "agent/tuner/rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kTroubleSpanMs = 3'600'000;
constexpr int64_t kSaveSpanMs = 24 * kTroubleSpanMs;
constexpr int64_t kSlowCommandUs = 10'000;

void count_in(Trouble& trouble, double seconds) {
  ++trouble.count;
  trouble.longest_seconds = std::max(trouble.longest_seconds, seconds);
}

bool during_a_save(const TargetState& state, int64_t unix_ms) {
  if (state.running_save && unix_ms >= state.running_save->started_unix_ms) return true;
  return std::any_of(state.saves->begin(), state.saves->end(), [&](const SaveRecord& save) {
    const int64_t since = unix_ms - save.started_unix_ms;
    return since >= 0 && double(since) <= 1000 * save.duration_seconds;
  });
}

Trouble stalls_of(const TargetState& state, StallCause cause, bool only_in_saves) {
  Trouble trouble;
  for (const StallRecord& stall : *state.stalls) {
    if (stall.cause == cause && state.poll->unix_ms - stall.started_unix_ms < kTroubleSpanMs &&
        (!only_in_saves || during_a_save(state, stall.started_unix_ms))) {
      count_in(trouble, stall.duration_seconds);
    }
  }
  return trouble;
}

}  // namespace

std::string Trouble::told_as(std::string_view what) const {
  return fmt::format("{} {} in the last hour, the longest {:.0f} ms.", count, what,
                     1000 * longest_seconds);
}

int64_t Evidence::value_as_number() const { return parse_int64(value).value_or(0); }

std::string_view Evidence::config(std::string_view name) const {
  const auto found = state.poll->config->find(name);
  return found == state.poll->config->end() ? std::string_view() : found->second;
}

Trouble Evidence::stalls(StallCause cause) const { return stalls_of(state, cause, false); }

Trouble Evidence::stalls_during_saves(StallCause cause) const {
  return stalls_of(state, cause, true);
}

Trouble Evidence::slow_commands(std::initializer_list<std::string_view> names) const {
  const auto counts = [&](std::string_view name, int64_t unix_ms) {
    return state.poll->unix_ms - unix_ms < kTroubleSpanMs &&
           std::find(names.begin(), names.end(), to_lower(name)) != names.end();
  };
  Trouble logged;
  for (const SlowCommand& command : state.poll->slow_commands) {
    if (command.duration_us >= kSlowCommandUs &&
        counts(command.name, 1000 * command.unix_seconds)) {
      count_in(logged, double(command.duration_us) / 1e6);
    }
  }
  // The slow log may be off, or have lost its older entries.
  Trouble stalled;
  for (const StallRecord& stall : *state.stalls) {
    if (stall.cause == StallCause::kSlowCommand && counts(stall.command, stall.started_unix_ms)) {
      count_in(stalled, stall.duration_seconds);
    }
  }
  return stalled.count > logged.count ? stalled : logged;
}

std::vector<const SaveRecord*> Evidence::recent_saves() const {
  std::vector<const SaveRecord*> saves;
  for (auto save = state.saves->rbegin(); save != state.saves->rend() && saves.size() < 3; ++save) {
    if (state.poll->unix_ms - save->started_unix_ms < kSaveSpanMs) saves.push_back(&*save);
  }
  return saves;
}

std::optional<double> Evidence::latest_fork_seconds() const {
  const double reported = info().number("latest_fork_usec").value_or(0) / 1e6;
  if (reported <= 0) return std::nullopt;  // Any record is of an earlier run.
  const auto saves = recent_saves();
  return saves.empty() ? reported : saves.front()->fork_seconds.value_or(reported);
}

}  // namespace cowbell::agent
