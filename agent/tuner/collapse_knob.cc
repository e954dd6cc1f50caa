#include "agent/tuner/collapse_knob.h"

#include <fmt/core.h>

#include "agent/tuner/heap_split.h"

namespace cowbell::agent {
namespace {

constexpr std::string_view kForkAfterwards = "the next fork took";

double latest_fork_ms(const TargetState& state) {
  return state.poll->info.number("latest_fork_usec").value_or(0) / 1000;
}

}  // namespace

std::optional<CollapseStatus> CollapseKnob::status() const {
  return thread_ && !thread_->is_ending() ? std::optional(thread_->status()) : std::nullopt;
}

void CollapseKnob::stop() {
  if (thread_) thread_->end();
}

bool CollapseKnob::is_settling() const {
  const auto now = status();
  return now && now->rebuilds == 0 && now->obstacle.empty();
}

Status CollapseKnob::attend(const Journal& journal, Changer& changer, bool allowed,
                            bool may_begin) {
  const auto state = target_.state();
  const Change* change = journal.latest(*find_knob(kCollapseKnob), state->name);
  const bool is_open = change != nullptr && change->is_open();
  if (is_open && state->poll && state->poll->info.text("run_id") != change->instance) {
    stop();
    COWBELL_TRY(changer.note(*change, ChangeState::kLapsed, "the server restarted"));
    return {};
  }
  // The harm is remembered here too, since a full disk keeps it out of the journal.
  if (is_open &&
      (!allowed || change->state > ChangeState::kKept || harmful_change_ == change->id)) {
    return close(changer, *change, *state);
  }
  if (!is_open) stop();
  if (thread_ && thread_->is_ending()) {
    if (!thread_->outcome()) return {};
    thread_.reset();
  }
  if (!is_open) return may_begin && !collapse_obstacle(*state) ? begin(changer, *state) : Status();
  if (!state->poll) return {};
  return thread_ ? follow(changer, *change, *state) : start(changer, *change, *state);
}

Status CollapseKnob::begin(Changer& changer, const TargetState& state) {
  const double fork_ms = latest_fork_ms(state);
  const Change change{
      .knob = find_knob(kCollapseKnob),
      .target = state.name,
      .instance = std::string(state.poll->info.text("run_id")),
      .from = "off",
      .to = "on",
      .evidence = fmt::format(
          "The heap is {} MiB, and {}.", state.status.anonymous_bytes.value_or(0) >> 20,
          fork_ms > 0 ? fmt::format("the latest fork took {:.1f} ms", fork_ms) : "has not forked")};
  COWBELL_TRY(changer.note(change, ChangeState::kTrial, ""));
  return {};
}

Status CollapseKnob::start(Changer& changer, const Change& change, const TargetState& state) {
  if (!state.process) return {};
  Result<std::unique_ptr<HeapPages>> pages = HeapPages::open(root_, state.process);
  if (!pages) {
    COWBELL_TRY(changer.note(change, ChangeState::kRefused, pages.error().message));
    return {};
  }
  using enum CollapseThread::Start;
  thread_ =
      std::make_unique<CollapseThread>(target_, std::move(*pages), clock_, turn_,
                                       change.state == ChangeState::kKept ? kResumed : kFresh);
  return {};
}

Status CollapseKnob::close(Changer& changer, const Change& change, const TargetState& state) {
  // An agent that was killed has left the heap as it was.
  if (!thread_ && copies_split_huge_pages(state.host->kernel)) {
    if (!state.poll || !state.process) return {};
    Result<std::unique_ptr<HeapPages>> pages = HeapPages::open(root_, state.process);
    COWBELL_TRY(pages);
    thread_ = std::make_unique<CollapseThread>(target_, std::move(*pages), clock_, turn_,
                                               CollapseThread::Start::kEnding);
  }
  stop();
  const std::optional<Status> outcome = thread_ ? thread_->outcome() : Status();
  if (!outcome) return {};
  COWBELL_TRY(*outcome);
  if (harmful_change_ == change.id) return changer.revert(change.id, harm_);
  if (change.state > ChangeState::kKept) return changer.recover(change.id);
  COWBELL_TRY(changer.note(change, ChangeState::kLapsed, "it is no longer allowed"));
  return {};
}

Status CollapseKnob::follow(Changer& changer, const Change& change, const TargetState& state) {
  const CollapseStatus now = thread_->status();
  if (!now.harm.empty()) {
    stop();
    harmful_change_ = change.id;
    harm_ = now.harm;
    COWBELL_TRY(changer.note(change, ChangeState::kReverting, harm_));
    return {};
  }
  if (now.denied) {
    stop();
    COWBELL_TRY(changer.note(change, ChangeState::kRefused, now.obstacle));
    return {};
  }
  std::string outcome = fmt::format("{} MiB are on huge pages", now.huge_bytes >> 20);
  if (now.rebuilds > 1 && change.outcome.find(kForkAfterwards) == std::string::npos) {
    outcome += fmt::format(", and {} {:.1f} ms", kForkAfterwards, latest_fork_ms(state));
  } else if (now.rebuilds == 0 || change.state == ChangeState::kKept) {
    return {};
  }
  COWBELL_TRY(changer.note(change, ChangeState::kKept, outcome));
  return {};
}

}  // namespace cowbell::agent
