#pragma once

// Which servers the operator wants watched, and who gets which password.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/sources/server_scan.h"

namespace cowbell::agent {

// Options as they were typed, by their name without the dashes. Lists are joined with commas, and a
// label is "labels.NAME".
using OptionTexts = std::map<std::string, std::string>;

inline constexpr size_t kMostTargets = 1024;

// Picks out processes. Every part that is set must match; the texts are glob patterns.
struct ProcessSelector {
  static Result<ProcessSelector> parse(const OptionTexts& table);
  bool operator==(const ProcessSelector&) const = default;

  bool matches(const FoundServer& server) const;
  // Whether it rests on something that a process cannot choose for itself.
  bool proves_identity() const;

  std::optional<uid_t> user;
  std::string unit;
  std::string container;
  std::string pod;
  std::string kubernetes_namespace;
  std::string pid_file;
  uint16_t port = 0;
};

struct ConfiguredTarget {
  static Result<ConfiguredTarget> parse(const OptionTexts& table);

  TargetSpec spec;
  // The process behind an address that does not lead straight to it.
  std::optional<ProcessSelector> tie;
};

struct DiscoveryRule {
  static Result<DiscoveryRule> parse(const OptionTexts& table);

  ProcessSelector selector;
  Endpoint login;  // Only its user, password and TLS count.
  Labels labels;
  bool tune = false;
  bool ignore = false;
};

// Addresses that /scrape may be asked for.
struct ScrapeRule {
  static Result<ScrapeRule> parse(const OptionTexts& table);
  bool allows(const Endpoint& asked) const;

  Endpoint login;
  std::string host_pattern;
  bool any_port = false;
};

struct TargetRules {
  // Nothing if the server is to be ignored.
  std::optional<TargetSpec> spec_for(const FoundServer& server) const;
  // Nothing if no rule allows it.
  std::optional<TargetSpec> spec_for_scrape(const Endpoint& asked) const;

  std::vector<ConfiguredTarget> configured;
  bool discover = false;
  std::vector<DiscoveryRule> discovered;
  std::vector<ScrapeRule> scrapes;
  int64_t forget_after_ms = 0;
};

// Adds the unit, container, pod and namespace that are known and that `labels` lacks.
Labels with_workload(Labels labels, const Workload& workload);

// "true" or "false", in any of the usual words. False if `options` lacks it.
Result<bool> switch_option(const OptionTexts& options, const std::string& name);

}  // namespace cowbell::agent
