#pragma once

// The steps of a change, for the agent and for the tool alike. Each is written to the journal
// first, and can be repeated, so a kill between any two loses nothing. Only a value that is still
// the tuner's own is ever put back. The caller holds the journal's lock.

#include <optional>
#include <string>

#include "agent/tuner/journal.h"
#include "agent/tuner/knob_values.h"
#include "common/clock.h"

namespace cowbell::agent {

class Changer {
 public:
  Changer(Journal& journal, KnobValues& values, const Clock& clock, std::string root)
      : journal_(journal), values_(values), clock_(clock), root_(std::move(root)) {}

  // Sets the knob from `from` to `to`, and returns the id of its trial.
  Result<int64_t> begin(Change change);
  // Ends a trial, unless someone else has changed the value meanwhile.
  Status keep(int64_t id, const std::string& outcome);
  Status revert(int64_t id, const std::string& harm);
  Status undo(int64_t id);
  // Puts back the value of an unsettled change that nobody is attending to.
  Status recover(int64_t id);
  // Closes an open change whose value has gone, and the earlier ones of that knob with it.
  Status audit(int64_t id);
  Status persist(int64_t id);

  // Writes to the journal alone.
  Result<int64_t> note(Change change, ChangeState state, std::string outcome);

 private:
  Change copy_of(int64_t id) const { return *journal_.find(id); }
  Status restore(Change change, ChangeState end);
  Status let_go(const Change& change, const KnobValue& found);

  Journal& journal_;
  KnobValues& values_;
  const Clock& clock_;
  std::string root_;
};

// Why the journal forbids setting the knob to `to` now, if it does. An undo or a refusal binds only
// a process that started before it, since starting again is the operator's way to ask again.
std::optional<std::string> held_back(const Journal& journal, const Knob& knob,
                                     const std::string& target, const std::string& to,
                                     int64_t started_unix_ms, int64_t now_unix_ms);

}  // namespace cowbell::agent
