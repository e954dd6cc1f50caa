#pragma once

// The `collapse` knob of one server. It is on exactly while the journal holds an open change for
// this run of the server, so `cowbell tune undo` turns it off by marking that change. The change
// is closed only when the heap is safe to leave alone.

#include <memory>
#include <optional>

#include "agent/tuner/changer.h"
#include "agent/tuner/collapse_thread.h"

namespace cowbell::agent {

class CollapseKnob {
 public:
  CollapseKnob(const Target& target, const Clock& clock, std::string root, std::mutex& turn)
      : target_(target), clock_(clock), root_(std::move(root)), turn_(turn) {}

  // The caller holds the journal's lock.
  Status attend(const Journal& journal, Changer& changer, bool allowed, bool may_begin);
  // Does not wait for the thread, which may have to outlast a save. The destructor does.
  void stop();
  bool has_stopped() const { return !thread_ || thread_->outcome(); }

  // Nothing while it is off.
  std::optional<CollapseStatus> status() const;
  // Whether its first pass is under way, which would spoil another change's trial.
  bool is_settling() const;

 private:
  Status begin(Changer& changer, const TargetState& state);
  Status start(Changer& changer, const Change& change, const TargetState& state);
  Status close(Changer& changer, const Change& change, const TargetState& state);
  Status follow(Changer& changer, const Change& change, const TargetState& state);

  const Target& target_;
  const Clock& clock_;
  std::string root_;
  std::mutex& turn_;
  std::unique_ptr<CollapseThread> thread_;
  int64_t harmful_change_ = 0;
  std::string harm_;
};

}  // namespace cowbell::agent
