#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/sources/endpoint.h"
#include "agent/sources/kernel/probes.h"
#include "agent/tuner/options.h"
#include "agent/watch/target_watcher.h"
#include "common/result.h"

namespace cowbell::agent {

// Options as they were typed, by their name without the dashes. Lists are joined with commas.
using OptionTexts = std::map<std::string, std::string>;

struct GivenOptions {
  OptionTexts options;
  std::vector<OptionTexts> targets;  // Each has a "url", and may have its own credentials.
};

struct OptionSpec {
  const char* name;
  const char* placeholder;
  const char* default_text;
  const char* help;
  bool per_target = false;
};

// Every option but --target and --config. Each is both a flag and a key of the file.
const std::vector<OptionSpec>& option_specs();

Result<GivenOptions> read_config_file(const std::string& path);

struct Settings {
  // Flags override the file's keys; targets given by flag replace the file's.
  static Result<Settings> resolve(const GivenOptions& file, const GivenOptions& flags);

  std::vector<Endpoint> targets;
  std::string listen;
  std::string state_dir;  // Empty: nothing is kept across a restart.
  TunerOptions tuner;
  ProbeTier probes = ProbeTier::kAuto;
  WatchOptions watch;
};

}  // namespace cowbell::agent
