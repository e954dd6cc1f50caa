#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/daemon/target_rules.h"
#include "agent/sources/kernel/probes.h"
#include "agent/tuner/options.h"
#include "agent/watch/target_watcher.h"
#include "common/result.h"

namespace cowbell::agent {

struct GivenOptions {
  OptionTexts options;
  // The file's tables of these names. A target and a scrape each have a "url".
  std::vector<OptionTexts> targets;
  std::vector<OptionTexts> discovered;
  std::vector<OptionTexts> scrapes;
};

struct OptionSpec {
  const char* name;
  const char* placeholder;  // Empty for a switch.
  const char* default_text;
  const char* help;
  bool reloads = false;  // SIGHUP applies a change to it.
};

// Every option but --target, --config and --check-config. Each is both a flag and a key of the
// file.
const std::vector<OptionSpec>& option_specs();

Result<GivenOptions> read_config_file(const std::string& path);

struct Settings {
  // Flags override the file's keys; targets given by flag replace the file's. Reads every password
  // and certificate that the targets need.
  static Result<Settings> resolve(const GivenOptions& file, const GivenOptions& flags);

  OptionTexts texts;
  TargetRules targets;
  std::string listen;
  std::string web_config_file;
  std::vector<std::string> allowed_hosts;
  std::string state_dir;  // Empty: nothing is kept across a restart.
  TunerOptions tuner;
  ProbeTier probes = ProbeTier::kAuto;
  WatchOptions watch;
};

}  // namespace cowbell::agent
