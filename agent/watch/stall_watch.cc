#include "agent/watch/stall_watch.h"

#include "agent/model/stall_history.h"

namespace cowbell::agent {
namespace {

constexpr std::chrono::seconds kLastExplanations(2);
constexpr size_t kSavesCompared = 8;

std::vector<int64_t> recent_save_starts(const TargetState& state, const RecordStore& store) {
  const std::vector<SaveRecord>& saves = *store.saves();
  std::vector<int64_t> starts;
  for (size_t i = saves.size() - std::min(saves.size(), kSavesCompared); i < saves.size(); ++i) {
    starts.push_back(saves[i].started_unix_ms);
  }
  // The state may still show as open a save that the store has just been given.
  if (state.open_save_unix_ms && (starts.empty() || *state.open_save_unix_ms > starts.back())) {
    starts.push_back(*state.open_save_unix_ms);
  }
  return starts;
}

StallRecord cut_short(const OngoingStall& stall, int64_t now_unix_ms) {
  const auto* cause = std::ranges::find(kStallCauseNames, stall.state);
  return {.started_unix_ms = stall.started_unix_ms,
          .duration_seconds = static_cast<double>(now_unix_ms - stall.started_unix_ms) / 1e3,
          .cause = cause == kStallCauseNames.end() ? StallCause::kUnknown
                                                   : StallCause(cause - kStallCauseNames.begin()),
          .evidence = "it had not ended when the agent stopped watching",
          .id = stall.id};
}

}  // namespace

StallWatch::StallWatch(FlightRecorder& recorder, const ProcessWatch& process, const Clock& clock,
                       const std::string& target, StallThresholds thresholds,
                       std::function<void()> wake)
    : recorder_(recorder), process_(process), clock_(clock), tracker_(target, thresholds) {
  inbox_->wake = std::move(wake);
}

StallWatch::~StallWatch() {
  const std::lock_guard lock(inbox_->mutex);
  inbox_->wake = nullptr;
}

Moment StallWatch::now() const {
  return {.monotonic_us = clock_.monotonic_us(),
          .unix_ms = clock_.unix_ms(),
          .loop = process_.figures().loop};
}

void StallWatch::hand_over(std::vector<StallClues> stalls, const TargetState& state) {
  for (StallClues& clues : stalls) {
    {
      const std::lock_guard lock(inbox_->mutex);
      ++inbox_->expected;
    }
    recorder_.explain(std::move(clues), state.process, [inbox = inbox_](StallRecord stall) {
      const std::lock_guard lock(inbox->mutex);
      inbox->stalls.push_back(std::move(stall));
      --inbox->expected;
      inbox->filled.notify_all();
      if (inbox->wake) inbox->wake();
    });
  }
}

void StallWatch::keep(StallRecord stall, TargetState& state, RecordStore& store) {
  stall.pattern = pattern_of(stall, *store.stalls(), recent_save_starts(state, store));
  if (state.process) stall.coincides = recorder_.saves().coinciding(state.name, stall);
  ++state.totals.stalls[size_t(stall.cause)];
  state.totals.stall_seconds[size_t(stall.cause)] += stall.duration_seconds;
  std::optional<StallSplit>& total = state.totals.stall_split;
  for (size_t part = 0; total && stall.split && part < total->size(); ++part) {
    (*total)[part] += (*stall.split)[part];
  }
  store.add(stall);
}

bool StallWatch::keep_explained(TargetState& state, RecordStore& store) {
  std::vector<StallRecord> stalls;
  {
    const std::lock_guard lock(inbox_->mutex);
    stalls.swap(inbox_->stalls);
  }
  for (StallRecord& stall : stalls) keep(std::move(stall), state, store);
  return !stalls.empty();
}

void StallWatch::post_saves(const TargetState& state, const RecordStore& store,
                            int64_t now_unix_ms) {
  if (!state.process) return;
  const SaveRecord* last = store.saves()->empty() ? nullptr : &store.saves()->back();
  if (last != nullptr && last->started_unix_ms != posted_save_unix_ms_) {
    posted_save_unix_ms_ = last->started_unix_ms;
    recorder_.saves().note(state.name, *last, now_unix_ms);
  }
  if (state.running_save && state.running_save->started_unix_ms > posted_save_unix_ms_) {
    recorder_.saves().note(state.name, *state.running_save, now_unix_ms);
  }
}

bool StallWatch::advance(TargetState& state, RecordStore& store, const Exchange* waiting) {
  const Moment moment = now();
  if (process_.probes_forks() && !state.totals.stall_split) {
    state.totals.stall_split.emplace();
  }
  post_saves(state, store, moment.unix_ms);
  tracker_.note_throttling(state.throttled_us, moment);
  // What is seen while a question waits may turn out to be part of that wait.
  if (waiting == nullptr) hand_over(tracker_.take(moment, state.poll != nullptr), state);
  const bool is_serving = state.poll && !state.poll->info.flag("loading");
  const std::optional<OngoingStall>& ongoing =
      tracker_.ongoing(is_serving ? waiting : nullptr, moment);
  const bool changed = std::exchange(state.ongoing_stall, ongoing) != ongoing;
  return keep_explained(state, store) || changed;
}

void StallWatch::finish(TargetState& state, RecordStore& store) {
  const Moment moment = now();
  hand_over(tracker_.take(moment, false), state);
  {
    std::unique_lock lock(inbox_->mutex);
    inbox_->filled.wait_for(lock, kLastExplanations, [&] { return inbox_->expected == 0; });
  }
  keep_explained(state, store);
  if (const std::optional<OngoingStall>& ongoing = tracker_.ongoing(nullptr, moment)) {
    keep(cut_short(*ongoing, moment.unix_ms), state, store);
  }
}

}  // namespace cowbell::agent
