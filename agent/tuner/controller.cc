#include "agent/tuner/controller.h"

#include <algorithm>
#include <cerrno>
#include <set>
#include <tuple>

#include "agent/tuner/host_knobs.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

// How long a poll may still show the value from before one of the tuner's own writes.
constexpr int64_t kPollLagMs = 120'000;

}  // namespace

Controller::Controller(TunerOptions options, std::function<Targets()> targets, KnobValues& values,
                       const Clock& clock)
    : options_(std::move(options)),
      clock_(clock),
      started_unix_ms_(clock.unix_ms()),
      journal_(options_.state_dir),
      host_journal_(options_.root + kHostJournalFolder),
      changer_(journal_, values, clock, options_.root),
      targets_(std::move(targets)) {}

void Controller::follow_targets() {
  std::map<const Target*, std::list<Watched>::iterator> known;
  for (auto each = watched_.begin(); each != watched_.end(); ++each)
    known[each->target.get()] = each;
  std::list<Watched> present;
  for (const auto& target : targets_()) {
    if (const auto found = known.find(target.get()); found != known.end()) {
      present.splice(present.end(), watched_, found->second);
    } else {
      present.push_back({target, WindowRecorder(options_.window_ms),
                         Advisor(*target, options_.root),
                         CollapseKnob(*target, clock_, options_.root, collapse_turn_)});
    }
  }
  for (Watched& gone : watched_) {
    gone.collapse.stop();
    std::erase_if(last_seen_,
                  [&](const auto& seen) { return seen.first.first == gone.state->name; });
  }
  departed_.splice(departed_.end(), watched_);
  departed_.remove_if([](const Watched& gone) { return gone.collapse.has_stopped(); });
  watched_ = std::move(present);
}

TuningReport Controller::tick() {
  follow_targets();
  bool any_window_ended = false;
  for (Watched& watched : watched_) {
    const auto before = std::exchange(watched.state, watched.target->state());
    const bool ended = watched.recorder.observe(watched.state, clock_.monotonic_ms());
    if (ended || watched.state != before) {
      watched.advisor.consider(*watched.state, watched.recorder.windows(), ended);
    }
    any_window_ended |= ended;
  }
  std::ignore = host_journal_.load();  // `cowbell tune` reports what is wrong with it.
  const Status done = options_.mode == TuneMode::kApply ? act(any_window_ended)
                      : options_.state_dir.empty()      ? Status()
                                                        : end_earlier_collapses();
  const std::string problem = done ? "" : done.error().message;
  if (!problem.empty() && problem != problem_) log::warning("tuner: {}", problem);
  problem_ = problem;
  return report();
}

Status Controller::stop() {
  for (Watched& watched : watched_) watched.collapse.stop();
  if (!running_) return {};
  const int64_t id = running_->id;
  running_.reset();
  const Result<Descriptor> lock = journal_.lock(/*wait=*/true);
  COWBELL_TRY(lock);
  const Change* change = journal_.find(id);
  return change != nullptr && change->is_unsettled() ? changer_.recover(id) : Status();
}

Status Controller::act(bool window_ended) {
  const Result<Descriptor> lock = journal_.lock(/*wait=*/false);
  if (!lock && lock.error().code == EWOULDBLOCK) return {};
  if (!lock) {
    for (Watched& watched : watched_) watched.collapse.stop();
    return Failure(lock.error());
  }
  COWBELL_TRY(attend_trial());
  if (window_ended || !attended_once_) attend_other_changes();
  COWBELL_TRY(notice_changes_by_others());

  const Knob& collapse = *find_knob(kCollapseKnob);
  Status all_well;
  for (Watched& watched : watched_) {
    const bool allowed = allows(collapse) && watched.state->tunable;
    const bool may_begin =
        allowed && on_trial().empty() && !hold_on(collapse, watched.state->name, "on");
    const bool was_on = watched.collapse.status().has_value();
    Status done = watched.collapse.attend(journal_, changer_, allowed, may_begin);
    // One that was recorded just now starts at once.
    if (done && may_begin && !was_on)
      done = watched.collapse.attend(journal_, changer_, true, false);
    if (!done) all_well = done;
  }
  begin_trial();
  return all_well;
}

// An agent that may change nothing still leaves no heap as a killed one left it.
Status Controller::end_earlier_collapses() {
  COWBELL_TRY(journal_.load());
  for (Watched& watched : watched_) {
    const Change* change = journal_.latest(*find_knob(kCollapseKnob), watched.state->name);
    if (change == nullptr || !change->is_open()) continue;
    const Result<Descriptor> lock = journal_.lock(/*wait=*/false);
    if (!lock && lock.error().code == EWOULDBLOCK) return {};
    COWBELL_TRY(lock);
    COWBELL_TRY(watched.collapse.attend(journal_, changer_, false, false));
  }
  return {};
}

Status Controller::attend_trial() {
  if (!running_) return {};
  const int64_t id = running_->id;
  const Change* change = journal_.find(id);
  if (change == nullptr || change->state != ChangeState::kTrial) {
    running_.reset();
    return {};
  }
  const Trial::Verdict verdict = running_->trial.judge(affected_by(change->target));
  if (verdict.kind == Trial::Verdict::kPending) return {};
  running_.reset();
  const bool harmful = verdict.kind == Trial::Verdict::kHarmful;
  log::notice("tuner: {} {}: {}", harmful ? "reverting" : "keeping", change->summary(),
              verdict.account);
  return harmful ? changer_.revert(id, verdict.account) : changer_.keep(id, verdict.account);
}

// Finishes what was cut short, and lets go of what someone else has changed. What fails here is
// tried again after the next window.
void Controller::attend_other_changes() {
  const std::vector<Change> changes = journal_.changes();
  std::set<std::pair<std::string, const Knob*>> seen;
  attended_once_ = true;
  for (auto each = changes.rbegin(); each != changes.rend(); ++each) {
    if (!each->is_open() || !seen.emplace(each->target, each->knob).second) continue;
    if (running_ && running_->id == each->id) continue;
    if (each->knob->scope == KnobScope::kProcess || !is_reachable(each->target)) continue;
    const Status done =
        each->is_unsettled() ? changer_.recover(each->id) : changer_.audit(each->id);
    if (!done) log::warning("tuner: {}: {}", each->summary(), done.error().message);
  }
}

// An operator who sets a knob by hand has an opinion on it, even if the tuner never touched it.
Status Controller::notice_changes_by_others() {
  const auto compare = [&](const Knob& knob, const std::string& subject,
                           const KnobValue& now) -> Status {
    const KnobValue before = std::exchange(last_seen_[{subject, &knob}], now);
    if (before.text.empty() || before.text == now.text || before.instance != now.instance) {
      return {};
    }
    for (const Change& ours : merged_history(journal_, host_journal_)) {
      if (!ours.concerns(knob, subject)) continue;
      const bool recent = clock_.unix_ms() - ours.updated_unix_ms < kPollLagMs;
      if (ours.is_open() || (recent && (now.text == ours.from || now.text == ours.to))) return {};
    }
    const Change change{.knob = &knob, .target = subject, .from = before.text, .to = now.text};
    COWBELL_TRY(
        changer_.note(change, ChangeState::kStoodBack, "someone else set it to " + now.text));
    return {};
  };
  for (const Knob* knob : options_.allowed) {
    if (knob->scope == KnobScope::kHost) {
      if (const auto value = read_host_knob(options_.root, *knob)) {
        COWBELL_TRY(compare(*knob, "", {*value}));
      }
      continue;
    }
    for (const Watched& watched : watched_) {
      const auto& poll = watched.state->poll;
      if (!poll || !watched.state->tunable || !poll->config->contains(knob->name)) continue;
      COWBELL_TRY(compare(
          *knob, watched.state->name,
          {poll->config->find(knob->name)->second, std::string(poll->info.text("run_id"))}));
    }
  }
  return {};
}

void Controller::begin_trial() {
  const auto settling = [](const Watched& watched) { return watched.collapse.is_settling(); };
  if (!on_trial().empty() || std::any_of(watched_.begin(), watched_.end(), settling)) return;
  for (const Watched& watched : watched_) {
    if (watched.state->availability != Availability::kUp) continue;
    for (const Advice& advice : watched.advisor.advice()) {
      if (advice.knob->scope == KnobScope::kProcess || obstacle_to(advice, watched)) continue;
      Trial trial(*advice.knob, affected_by(advice.subject()), clock_.monotonic_ms());
      if (!trial.has_baseline()) continue;
      const Change change{.knob = advice.knob,
                          .target = advice.subject(),
                          .from = advice.from,
                          .to = advice.proposal.to,
                          .evidence = advice.proposal.evidence};
      const Result<int64_t> id = changer_.begin(change);
      if (id) running_ = {*id, std::move(trial)};
      log::notice("tuner: {}: {}", change.summary(), id ? "on trial" : id.error().message);
      return;
    }
  }
}

bool Controller::allows(const Knob& knob) const {
  return options_.mode == TuneMode::kApply &&
         std::find(options_.allowed.begin(), options_.allowed.end(), &knob) !=
             options_.allowed.end();
}

bool Controller::is_reachable(const std::string& target) const {
  return target.empty() || std::any_of(watched_.begin(), watched_.end(), [&](const Watched& each) {
           return each.state->name == target && each.state->availability == Availability::kUp;
         });
}

std::string Controller::on_trial() const {
  if (const Change* change = running_ ? journal_.find(running_->id) : nullptr) {
    return change->summary();
  }
  // The root tool's trial is over after a few windows, even if it was killed before it said so.
  for (const Change& change : host_journal_.changes()) {
    if (change.state == ChangeState::kTrial &&
        clock_.unix_ms() - change.updated_unix_ms < 10 * options_.window_ms) {
      return change.summary();
    }
  }
  return "";
}

std::optional<std::string> Controller::hold_on(const Knob& knob, const std::string& subject,
                                               const std::string& to) const {
  for (const Journal* journal : {&journal_, &host_journal_}) {
    if (auto why = held_back(*journal, knob, subject, to, started_unix_ms_, clock_.unix_ms())) {
      return why;
    }
    const Change* latest = journal->latest(knob, subject);
    if (latest == nullptr || knob.scope == KnobScope::kProcess) continue;
    if (latest->is_unsettled()) return "an earlier change to it is not settled";
    // The poll that the advice rests on is older than the change.
    if (latest->state == ChangeState::kKept && latest->to == to) return "it was set already";
  }
  return std::nullopt;
}

std::optional<std::string> Controller::obstacle_to(const Advice& advice,
                                                   const Watched& watched) const {
  const Knob& knob = *advice.knob;
  const TargetState& state = *watched.state;
  if (knob.scope == KnobScope::kAdviceOnly) return "it can lose data, so it is only ever advised";
  if (knob.scope == KnobScope::kProcess) {
    if (auto why = collapse_obstacle(state)) return why;
    if (const auto status = watched.collapse.status()) return status->obstacle;
  }
  if (auto why = hold_on(knob, advice.subject(), advice.proposal.to)) return why;
  if (knob.scope == KnobScope::kServer && state.poll && state.poll->config->empty()) {
    return "the server refuses CONFIG, so its value is assumed to be the default";
  }
  if (options_.mode != TuneMode::kApply) return "the agent runs with --tune advise";
  if (!allows(knob)) return "it is not in --tune-allow";
  if (!state.tunable) return "the server was discovered, and no rule for it says tune = true";
  if (knob.scope == KnobScope::kHost) {
    if (const Status may = may_write_host_knob(options_.root, knob); !may) {
      return may.error().message;
    }
  }
  return std::nullopt;
}

Trial::Servers Controller::affected_by(const std::string& subject) const {
  Trial::Servers servers;
  for (const Watched& watched : watched_) {
    const TargetState& state = *watched.state;
    const bool may_be_local = state.process || state.availability == Availability::kDown;
    if (subject.empty() ? may_be_local : subject == state.name) {
      servers[state.name] = watched.recorder.windows();
    }
  }
  return servers;
}

TuningReport Controller::report() const {
  TuningReport report{.mode = options_.mode,
                      .window_ms = options_.window_ms,
                      .boot_id = read_boot_id(options_.root),
                      .problem = problem_,
                      .on_trial = on_trial(),
                      .changes = merged_history(journal_, host_journal_)};
  for (const Watched& watched : watched_) {
    const std::optional<CollapseStatus> collapse = watched.collapse.status();
    report.servers.push_back({watched.state->name, watched.state->process != nullptr,
                              watched.recorder.windows(), collapse});
    for (Advice& advice : watched.advisor.advice()) {
      advice.obstacle = obstacle_to(advice, watched).value_or(problem_);
      if (advice.knob->scope == KnobScope::kProcess && collapse && advice.obstacle.empty())
        continue;
      report.advice.push_back(std::move(advice));
    }
  }
  return report;
}

}  // namespace cowbell::agent
