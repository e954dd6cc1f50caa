#pragma once

// A rule looks at one server's measurements, and may propose a value for one knob.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/tuner/knobs.h"
#include "agent/tuner/windows.h"

namespace cowbell::agent {

struct Proposal {
  std::string to;
  std::string evidence;
  std::string gain;
};

// Stalls, or slow commands, of the last hour.
struct Trouble {
  bool recurs() const { return count >= 3; }
  // Such as "4 stalls by expiry in the last hour, the longest 80 ms."
  std::string told_as(std::string_view what) const;

  int count = 0;
  double longest_seconds = 0;
};

struct Evidence {
  const Info& info() const { return state.poll->info; }
  int64_t value_as_number() const;
  std::string_view config(std::string_view name) const;
  Trouble stalls(StallCause cause) const;
  Trouble stalls_during_saves(StallCause cause) const;
  Trouble slow_commands(std::initializer_list<std::string_view> names) const;
  // Up to three that ended in the last day, the newest first.
  std::vector<const SaveRecord*> recent_saves() const;
  std::optional<double> latest_fork_seconds() const;

  const TargetState& state;  // Its poll is not null; nor is its process, for a host's knob.
  const Window& window;      // The latest.
  const std::string& value;  // Of the rule's knob.
  const std::string& root;
};

struct Rule {
  std::string_view knob;
  std::optional<Proposal> (*propose)(const Evidence&);
  // Whether it judges by one window, and so must say the same in several before it is believed.
  bool per_window = false;
};

std::span<const Rule> huge_page_rules();
std::span<const Rule> kernel_memory_rules();
std::span<const Rule> server_rules();
std::span<const Rule> advice_only_rules();

}  // namespace cowbell::agent
