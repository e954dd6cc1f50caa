#pragma once

// The tuner's loop: measure, advise and, where allowed, make one change and see it through.

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "agent/tuner/advisor.h"
#include "agent/tuner/changer.h"
#include "agent/tuner/collapse_knob.h"
#include "agent/tuner/options.h"
#include "agent/tuner/report.h"
#include "agent/tuner/trial.h"

namespace cowbell::agent {

class Controller {
 public:
  Controller(TunerOptions options, std::function<Targets()> targets, KnobValues& values,
             const Clock& clock);

  // Call it several times a window. It waits for a server only in order to change or check a knob.
  TuningReport tick();
  // Puts back a value that is still on trial, since nothing would check it.
  Status stop();

 private:
  struct Watched {
    std::shared_ptr<const Target> target;
    WindowRecorder recorder;
    Advisor advisor;
    CollapseKnob collapse;
    std::shared_ptr<const TargetState> state;
  };
  struct Running {
    int64_t id;
    Trial trial;
  };

  void follow_targets();
  Status act(bool window_ended);
  Status notice_changes_by_others();
  Status end_earlier_collapses();
  Status attend_trial();
  void attend_other_changes();
  void begin_trial();

  bool allows(const Knob& knob) const;
  bool is_reachable(const std::string& target) const;
  std::string on_trial() const;
  std::optional<std::string> hold_on(const Knob& knob, const std::string& subject,
                                     const std::string& to) const;
  std::optional<std::string> obstacle_to(const Advice& advice, const Watched& watched) const;
  Trial::Servers affected_by(const std::string& subject) const;
  TuningReport report() const;

  TunerOptions options_;
  const Clock& clock_;
  int64_t started_unix_ms_;
  Journal journal_;
  Journal host_journal_;  // Only read.
  Changer changer_;
  std::mutex collapse_turn_;
  std::function<Targets()> targets_;
  std::list<Watched> watched_;
  std::list<Watched> departed_;  // Until their heaps are safe to leave.
  std::optional<Running> running_;
  // By target (empty for the host) and knob.
  std::map<std::pair<std::string, const Knob*>, KnobValue> last_seen_;
  bool attended_once_ = false;
  std::string problem_;
};

}  // namespace cowbell::agent
