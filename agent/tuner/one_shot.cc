#include "agent/tuner/one_shot.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "agent/tuner/changer.h"
#include "agent/tuner/durable_file.h"
#include "agent/tuner/heap_split.h"
#include "agent/tuner/host_knobs.h"
#include "agent/tuner/trial.h"

namespace cowbell::agent {
namespace {

// A trial needs four windows. An agent that has not given them after this many has stopped.
constexpr int64_t kMostWindowsWaited = 8;

Trial::Servers windows_of(const TuningReport& report, bool only_local) {
  Trial::Servers servers;
  for (const TuningReport::Server& server : report.servers) {
    if (server.local || !only_local) servers[server.target] = server.windows;
  }
  return servers;
}

class HostApplier {
 public:
  HostApplier(const OneShot& tool, Journal& journal)
      : tool_(tool), journal_(journal), changer_(journal, tool.values, tool.clock, tool.root) {}

  Status settle_earlier_runs();
  // Returns the id of the change that is in force for the knob, or 0 if there is none to make.
  Result<int64_t> apply(const Knob& knob, bool retry);
  Status persist(int64_t id) { return changer_.persist(id); }

 private:
  Result<TuningReport> ask() const;
  Result<Trial> wait_for_baseline(const Knob& knob) const;
  Trial::Verdict wait_for_verdict(const Trial& trial, int64_t window_ms) const;

  const OneShot& tool_;
  Journal& journal_;
  Changer changer_;
};

Status HostApplier::settle_earlier_runs() {
  const std::vector<Change> changes = journal_.changes();
  for (auto each = changes.rbegin(); each != changes.rend(); ++each) {
    if (each->is_unsettled()) {
      COWBELL_TRY(changer_.recover(each->id));
      tool_.say(fmt::format("Put back {}, which an earlier run left unfinished.", each->summary()));
    } else if (each->is_open() && journal_.latest(*each->knob, "")->id == each->id) {
      COWBELL_TRY(changer_.audit(each->id));
    }
  }
  return {};
}

Result<TuningReport> HostApplier::ask() const {
  Result<TuningReport> report = tool_.ask_agent();
  COWBELL_TRY(report);
  if (report->mode == TuneMode::kOff) return fail("the agent runs with --tune off");
  if (report->boot_id != read_boot_id(tool_.root)) return fail("the agent is on another host");
  return report;
}

Result<Trial> HostApplier::wait_for_baseline(const Knob& knob) const {
  const int64_t began_ms = tool_.clock.monotonic_ms();
  for (bool first = true;; first = false) {
    if (tool_.is_interrupted()) return fail("interrupted");
    const Result<TuningReport> report = ask();
    COWBELL_TRY(report);
    Trial trial(knob, windows_of(*report, /*only_local=*/true), tool_.clock.monotonic_ms());
    if (trial.has_baseline() && report->on_trial.empty()) return trial;
    const std::string awaited = report->on_trial.empty()
                                    ? "three windows of a local server that is up"
                                    : "the trial of " + report->on_trial;
    if (tool_.clock.monotonic_ms() - began_ms > kMostWindowsWaited * report->window_ms) {
      return fail("gave up waiting for " + awaited);
    }
    if (first) tool_.say(fmt::format("Waiting for {}.", awaited));
    tool_.pause();
  }
}

Trial::Verdict HostApplier::wait_for_verdict(const Trial& trial, int64_t window_ms) const {
  const int64_t deadline_ms = tool_.clock.monotonic_ms() + kMostWindowsWaited * window_ms;
  while (tool_.clock.monotonic_ms() < deadline_ms && !tool_.is_interrupted()) {
    tool_.pause();
    const Result<TuningReport> report = ask();
    if (!report) continue;
    Trial::Verdict verdict = trial.judge(windows_of(*report, /*only_local=*/false));
    if (verdict.kind != Trial::Verdict::kPending) return verdict;
  }
  return {};
}

Result<int64_t> HostApplier::apply(const Knob& knob, bool retry) {
  const Result<TuningReport> report = ask();
  COWBELL_TRY(report);
  const Result<KnobValue> value = tool_.values.read(knob, "");
  COWBELL_TRY(value);
  const Advice* advice = nullptr;
  for (const Advice& each : report->advice) {
    if (each.knob != &knob || each.from != value->text) continue;
    if (advice != nullptr && advice->proposal.to != each.proposal.to) {
      return fail(fmt::format("{} needs {} but {} needs {}", advice->target, advice->proposal.to,
                              each.target, each.proposal.to));
    }
    advice = &each;
  }
  if (advice == nullptr) {
    tool_.say(fmt::format("{} stays at {}: the agent advises no change.", knob.name, value->text));
    const Change* latest = journal_.latest(knob, "");
    return latest != nullptr && latest->state == ChangeState::kKept ? latest->id : 0;
  }
  // Whoever answers on the agent's port must not get to choose what root writes.
  if (!knob.is_ever_advised(advice->proposal.to)) {
    return fail("the agent proposes a value that no rule gives");
  }
  const Change change{.knob = &knob,
                      .from = advice->from,
                      .to = advice->proposal.to,
                      .evidence = advice->proposal.evidence};
  const auto hold = held_back(journal_, knob, "", change.to, INT64_MAX, tool_.clock.unix_ms());
  if (hold && !retry) return fail(*hold + "; --retry tries it all the same");
  COWBELL_TRY(may_write_host_knob(tool_.root, knob));

  const Result<Trial> trial = wait_for_baseline(knob);
  COWBELL_TRY(trial);
  const Result<int64_t> id = changer_.begin(change);
  COWBELL_TRY(id);
  tool_.say(fmt::format("Set {}. Watching for harm for up to {} s.", change.summary(),
                        int64_t(kTrialWindows + 1) * report->window_ms / 1000));
  const Trial::Verdict verdict = wait_for_verdict(*trial, report->window_ms);
  switch (verdict.kind) {
    case Trial::Verdict::kPending:
      COWBELL_TRY(changer_.recover(*id));
      return fail(tool_.is_interrupted() ? "put back, since the trial was interrupted"
                                         : "put back, since the agent stopped measuring");
    case Trial::Verdict::kHarmful:
      COWBELL_TRY(changer_.revert(*id, verdict.account));
      return fail("reverted: " + verdict.account);
    case Trial::Verdict::kHarmless: COWBELL_TRY(changer_.keep(*id, verdict.account));
  }
  if (journal_.find(*id)->state != ChangeState::kKept) return fail(journal_.find(*id)->outcome);
  tool_.say(fmt::format("Kept {}. {}.", change.summary(), verdict.account));
  return *id;
}

// An agent that runs splits the heap too, once it sees the change marked or closed.
Status undo_collapse(const OneShot& tool, Changer& changer, Change change) {
  COWBELL_TRY(changer.note(change, ChangeState::kUndoing, change.outcome));
  bool said = false;
  COWBELL_TRY(tool.values.split_heap(change.target, change.instance, [&](int64_t microseconds) {
    if (microseconds >= kAwaitChildUs && !std::exchange(said, true)) {
      tool.say(fmt::format("Waiting for the save of {} to end.", change.target));
    }
    usleep(microseconds);
    return !tool.is_interrupted();
  }));
  return changer.undo(change.id);
}

}  // namespace

Result<bool> OneShot::apply(const std::vector<const Knob*>& knobs, bool persist, bool retry) const {
  Journal journal(root + kHostJournalFolder);
  if (const Status made = make_folder(journal.folder()); !made) {
    return fail(made.error().message + "; host-wide knobs need root");
  }
  const Result<Descriptor> lock = journal.lock(/*wait=*/false);
  if (!lock) {
    return fail(lock.error().code == EWOULDBLOCK
                    ? "another `cowbell tune` is changing the host"
                    : lock.error().message + "; host-wide knobs need root");
  }
  HostApplier applier(*this, journal);
  COWBELL_TRY(applier.settle_earlier_runs());
  bool all_well = true;
  for (const Knob* knob : knobs) {
    const Result<int64_t> id = applier.apply(*knob, retry);
    if (!id) {
      say(fmt::format("{} is not changed: {}.", knob->name, id.error().message));
      all_well = false;
    } else if (persist && *id != 0) {
      COWBELL_TRY(applier.persist(*id));
      say(fmt::format("{} will be set again at each boot.", knob->name));
    }
  }
  return all_well;
}

Result<bool> OneShot::undo(const std::string& folder, const std::vector<const Knob*>& knobs) const {
  const auto is_wanted = [&](const Change& change) {
    return change.is_open() &&
           (knobs.empty() || std::find(knobs.begin(), knobs.end(), change.knob) != knobs.end());
  };
  Journal journal(folder);
  COWBELL_TRY(journal.load());
  if (std::none_of(journal.changes().begin(), journal.changes().end(), is_wanted)) return true;
  Result<Descriptor> lock = journal.lock(/*wait=*/false);
  for (bool first = true; !lock && lock.error().code == EWOULDBLOCK; first = false) {
    if (is_interrupted()) return fail("interrupted");
    if (first) say(fmt::format("Waiting for whoever holds {}.", journal.path()));
    pause();
    lock = journal.lock(/*wait=*/false);
  }
  COWBELL_TRY(lock);
  struct stat status {};
  const bool trusted = stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid();

  Changer changer(journal, values, clock, root);
  const std::vector<Change> changes = journal.changes();
  bool all_well = true;
  for (auto each = changes.rbegin(); each != changes.rend(); ++each) {
    const Change* current = journal.find(each->id);
    if (current == nullptr || !is_wanted(*current)) continue;
    // An earlier value is no longer there to restore if the later change could not be undone.
    const bool is_buried = std::any_of(changes.rbegin(), each, [&](const Change& later) {
      const Change* now = journal.find(later.id);
      return now != nullptr && now->is_open() && later.concerns(*each->knob, each->target);
    });
    Status done;
    if (is_interrupted()) {
      done = fail("interrupted");
    } else if (is_buried) {
      done = fail("a later change to it is still in force");
    } else if (each->knob->scope == KnobScope::kHost && !trusted) {
      done = fail(folder + " belongs to another user, who may not choose the host's settings");
    } else if (each->knob->scope == KnobScope::kProcess) {
      done = undo_collapse(*this, changer, *current);
    } else {
      done = changer.undo(each->id);
    }
    if (!done && done.error().code == ESRCH) {
      done = changer.note(*each, ChangeState::kLapsed, done.error().message).map([](int64_t) {});
    }
    current = journal.find(each->id);
    if (!done) {
      say(fmt::format("Could not undo {}: {}.", each->summary(), done.error().message));
      all_well = false;
    } else if (current == nullptr || current->state == ChangeState::kUndone) {
      say(fmt::format("Undid {}.", each->summary()));
    } else {
      say(fmt::format("Left {} alone: {}.", each->summary(), current->outcome));
    }
  }
  return all_well;
}

}  // namespace cowbell::agent
