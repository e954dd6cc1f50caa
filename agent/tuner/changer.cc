#include "agent/tuner/changer.h"

#include <fmt/core.h>

#include <cerrno>
#include <tuple>

#include "agent/tuner/host_knobs.h"

namespace cowbell::agent {

Result<int64_t> Changer::note(Change change, ChangeState state, std::string outcome) {
  change.state = state;
  change.outcome = std::move(outcome);
  change.updated_unix_ms = clock_.unix_ms();
  if (change.began_unix_ms == 0) change.began_unix_ms = change.updated_unix_ms;
  return journal_.record(std::move(change));
}

Result<int64_t> Changer::begin(Change change) {
  // A refusal that repeats takes one place in the history.
  const Change* previous = journal_.latest(*change.knob, change.target);
  if (previous != nullptr && previous->state == ChangeState::kRefused) change.id = previous->id;
  const auto give_up = [&](ChangeState state, const std::string& why) -> Result<int64_t> {
    COWBELL_TRY(note(change, state, why));
    return fail(why);
  };

  const Result<KnobValue> found = values_.read(*change.knob, change.target);
  if (!found) return give_up(ChangeState::kRefused, found.error().message);
  if (found->text != change.from) {
    return give_up(ChangeState::kStoodBack, "someone else set it to " + found->text);
  }
  if (!change.knob->accepts(change.from)) {
    return give_up(ChangeState::kRefused, "its present value could not be put back");
  }
  change.instance = found->instance;
  const Result<int64_t> id = note(change, ChangeState::kTrial, "");
  COWBELL_TRY(id);
  change = copy_of(*id);

  const Status written = values_.write(*change.knob, change.target, change.to);
  if (written) return *id;
  const Result<KnobValue> after = values_.read(*change.knob, change.target);
  if (written.error().code != ETIMEDOUT && after && after->text == change.from) {
    return give_up(ChangeState::kRefused, written.error().message);
  }
  return Failure(written.error());  // It may have taken effect: recover() will find out.
}

Status Changer::keep(int64_t id, const std::string& outcome) {
  COWBELL_TRY(audit(id));
  if (copy_of(id).is_open()) COWBELL_TRY(note(copy_of(id), ChangeState::kKept, outcome));
  return {};
}

Status Changer::revert(int64_t id, const std::string& harm) {
  Change change = copy_of(id);
  change.outcome = harm;
  // The trial is on disk already, so a full disk need not keep a harmful value in force.
  std::ignore = note(change, ChangeState::kReverting, harm);
  return restore(change, ChangeState::kReverted);
}

Status Changer::undo(int64_t id) {
  COWBELL_TRY(note(copy_of(id), ChangeState::kUndoing, copy_of(id).outcome));
  return restore(copy_of(id), ChangeState::kUndone);
}

Status Changer::recover(int64_t id) {
  Change change = copy_of(id);
  if (change.state == ChangeState::kReverting) return restore(change, ChangeState::kReverted);
  if (change.state == ChangeState::kUndoing) return restore(change, ChangeState::kUndone);
  change.outcome = "the trial was cut short, so the change was never checked";
  return restore(change, ChangeState::kInterrupted);
}

Status Changer::restore(Change change, ChangeState end) {
  if (change.persisted) {
    COWBELL_TRY(unpersist_host_knob(root_, *change.knob));
    change.persisted = false;
  }
  // Collapsing has no value to put back. Whoever closes that change has split the heap.
  if (change.knob->scope != KnobScope::kProcess) {
    const Result<KnobValue> found = values_.read(*change.knob, change.target);
    COWBELL_TRY(found);
    if (found->text == change.to) {
      COWBELL_TRY(values_.write(*change.knob, change.target, change.from));
    } else if (found->text != change.from) {
      return let_go(change, *found);
    }
    if (change.knob->scope == KnobScope::kServer) {
      COWBELL_TRY(values_.remove_from_config_file(*change.knob, change.target, change.to));
    }
  }
  COWBELL_TRY(note(change, end, change.outcome));
  return {};
}

Status Changer::audit(int64_t id) {
  Change change = copy_of(id);
  const Result<KnobValue> found = values_.read(*change.knob, change.target);
  COWBELL_TRY(found);
  if (found->text != change.to) return let_go(change, *found);
  // The value has outlasted a restart, so a later change of it is somebody's choice.
  if (std::exchange(change.instance, found->instance) != found->instance) {
    COWBELL_TRY(journal_.record(change));
  }
  return {};
}

Status Changer::let_go(const Change& change, const KnobValue& found) {
  const bool restarted = found.instance != change.instance;
  const std::string why = fmt::format(
      "{} {}", restarted ? "after a restart it is" : "someone else set it to", found.text);
  // The oldest first: if this is cut short, the newest is still open and leads back here.
  for (Change each : std::vector(journal_.changes())) {
    if (!each.is_open() || !each.concerns(*change.knob, change.target)) continue;
    // The next boot must not overrule the other person either.
    if (each.persisted) COWBELL_TRY(unpersist_host_knob(root_, *each.knob));
    each.persisted = false;
    COWBELL_TRY(note(each, restarted ? ChangeState::kLapsed : ChangeState::kStoodBack, why));
  }
  return {};
}

Status Changer::persist(int64_t id) {
  Change change = copy_of(id);
  change.persisted = true;
  COWBELL_TRY(journal_.record(change));
  return persist_host_knob(root_, *change.knob, change.to);
}

std::optional<std::string> held_back(const Journal& journal, const Knob& knob,
                                     const std::string& target, const std::string& to,
                                     int64_t started_unix_ms, int64_t now_unix_ms) {
  constexpr int64_t kHourMs = 3'600'000;
  constexpr int64_t kWeekMs = 7 * 24 * kHourMs;
  for (const Change& change : journal.changes()) {
    if (!change.concerns(knob, target)) continue;
    const int64_t age = now_unix_ms - change.updated_unix_ms;
    const bool in_this_run = change.updated_unix_ms >= started_unix_ms;
    using enum ChangeState;
    if (change.state == kReverted && age < kWeekMs) {
      return "it was tried in the last week, and did harm: " + change.outcome;
    }
    if (change.state == kStoodBack && age < kWeekMs) {
      return "in the last week, " + change.outcome;
    }
    if (change.state == kKept && change.from == to && age < kWeekMs) {
      return "the tuner moved away from that value in the last week";
    }
    if (change.state == kInterrupted && age < kHourMs) return "in the last hour, " + change.outcome;
    if (change.state == kRefused && in_this_run && age < kHourMs) return change.outcome;
    if (change.state == kUndone && in_this_run) return "it was undone since the agent started";
  }
  return std::nullopt;
}

}  // namespace cowbell::agent
