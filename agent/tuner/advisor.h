#pragma once

// Runs the rules for one server, and steadies what they say. A rule that judges by one window is
// believed once it has held in three of the last five. Advice stands until five windows pass
// without its evidence, or the knob's value changes.

#include <bitset>
#include <string>
#include <vector>

#include "agent/sources/endpoint.h"
#include "agent/tuner/rules.h"

namespace cowbell::agent {

struct Advice {
  const Knob* knob = nullptr;
  std::string target;  // Whose measurements it rests on.
  std::string from;
  Proposal proposal;
  std::string command;
  std::string obstacle;  // Why the agent does not apply it itself.

  // The target as the journal has it.
  std::string subject() const { return knob->scope == KnobScope::kHost ? "" : target; }
};

class Advisor {
 public:
  Advisor(const Target& target, std::string root);

  // `window_ended`: whether `windows` has grown since the last call.
  void consider(const TargetState& state, const Windows& windows, bool window_ended);
  std::vector<Advice> advice() const;

 private:
  struct Opinion {
    const Rule* rule;
    Advice advice;
    std::bitset<5> held_in;  // The latest window is bit 0.
    bool stands = false;
  };

  std::optional<std::string> value_of(const Knob& knob, const TargetState& state) const;
  std::string command_for(const Advice& advice, const TargetState& state) const;

  const Target& target_;
  std::string root_;
  std::vector<Opinion> opinions_;
};

}  // namespace cowbell::agent
