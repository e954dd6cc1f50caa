#include "agent/daemon/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "agent/sources/split.h"
#include "common/key_prefix.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

Result<int> number_option(const OptionTexts& options, const std::string& name, int least,
                          int most = 60'000) {
  const int64_t value = parse_int64(trimmed(options.at(name))).value_or(-1);
  if (value >= least && value <= most) return static_cast<int>(value);
  return fail(fmt::format("{} is a number from {} to {}, not {}", name, least, most,
                          quote(options.at(name))));
}

Result<TunerOptions> tuner_options(const OptionTexts& options) {
  const auto* mode = std::find(kTuneModeNames.begin(), kTuneModeNames.end(),
                               to_lower(trimmed(options.at("tune"))));
  if (mode == kTuneModeNames.end()) {
    return fail("tune is off, advise or apply, not " + quote(options.at("tune")));
  }
  const auto allowed = parse_knobs({options.at("tune-allow")});
  const auto window = number_option(options, "tune-window-ms", 500);
  COWBELL_TRY(allowed);
  COWBELL_TRY(window);
  TunerOptions tuner{TuneMode(mode - kTuneModeNames.begin()), *allowed, *window,
                     options.at("state-dir"), options.at("host-root")};
  if (tuner.mode == TuneMode::kApply && tuner.state_dir.empty()) {
    return fail("tune apply needs a state-dir, where each change is recorded before it is made");
  }
  return tuner;
}

Result<std::string> listen_address(std::string_view text) {
  text = trimmed(text);
  const size_t colon = text.rfind(':');
  const int64_t port = parse_int64(text.substr(colon + 1)).value_or(-1);
  if (colon == std::string_view::npos || port < 0 || port > UINT16_MAX ||
      text.find(',') != std::string_view::npos) {
    return fail("listen is HOST:PORT, such as 127.0.0.1:19121, not " + quote(text));
  }
  return (colon == 0 ? "0.0.0.0" : "") + std::string(text);
}

// The credentials at the top of the file are for the servers whose addresses the operator gave.
OptionTexts with_shared_credentials(OptionTexts table, const OptionTexts& shared) {
  for (const char* name : {"password-file", "tls-ca", "tls-cert", "tls-key", "tls-server-name"}) {
    table.emplace(name, shared.at(name));
  }
  return table;
}

Result<TargetRules> target_rules(std::vector<OptionTexts> targets, const GivenOptions& file,
                                 const OptionTexts& shared) {
  const auto discover = switch_option(shared, "discover");
  const auto forget_after = number_option(shared, "forget-after-seconds", 1, 86'400);
  COWBELL_TRY(discover);
  COWBELL_TRY(forget_after);
  TargetRules rules{.discover = *discover, .forget_after_ms = int64_t{*forget_after} * 1000};
  if (targets.empty() && !rules.discover && file.scrapes.empty()) {
    targets.push_back({{"url", "redis://127.0.0.1:6379"}});
  }
  if (targets.size() > kMostTargets) {
    return fail(fmt::format("one agent watches at most {} targets", kMostTargets));
  }
  std::set<std::string> names;
  for (const OptionTexts& table : targets) {
    Result<ConfiguredTarget> target =
        ConfiguredTarget::parse(with_shared_credentials(table, shared));
    COWBELL_TRY(target);
    for (const std::string& name : std::set{target->spec.name, target->spec.endpoints[0].name()}) {
      if (!names.insert(name).second) return fail("the target " + name + " is given twice");
    }
    rules.configured.push_back(std::move(*target));
  }
  for (const OptionTexts& table : file.discovered) {
    COWBELL_TRY(DiscoveryRule::parse(table).map([&](auto it) { rules.discovered.push_back(it); }));
  }
  for (const OptionTexts& table : file.scrapes) {
    const Result<ScrapeRule> rule = ScrapeRule::parse(with_shared_credentials(table, shared));
    COWBELL_TRY(rule);
    rules.scrapes.push_back(*rule);
  }
  return rules;
}

}  // namespace

const std::vector<OptionSpec>& option_specs() {
  static const std::vector<OptionSpec> specs{
      {"discover", "", "false", "Watch every server that runs on this host", true},
      {"forget-after-seconds", "N", "300", "How long a discovered server that ended is still shown",
       true},
      {"listen", "HOST:PORT", "127.0.0.1:19121", "Where to serve metrics, the API and the page"},
      {"web-config-file", "FILE", "",
       "TLS and passwords for that address, as Prometheus's exporters take them", true},
      {"allow-host", "NAME,...", "", "Host headers to accept on loopback, besides localhost", true},
      {"state-dir", "DIR", "", "Where records outlive a restart; without it, they do not"},
      {"tune", "MODE", "advise", "off, advise or apply"},
      {"tune-allow", "KNOB,...", "", "The knobs that --tune apply may change"},
      {"tune-window-ms", "N", "30000", "The tuner judges by windows of this length"},
      {"probes", "TIER", "auto", "auto, function, kprobe, tracepoint or off"},
      {"stall-threshold-ms", "N", "auto", "The shortest wait that is recorded as a stall"},
      {"heartbeat-ms", "N", "25", "How often each server is asked whether it serves; 0 for never"},
      {"key-prefix-depth", "N", "1", "How many words of a key's name a storm's record may keep"},
      {"password-file", "FILE", "", "Holds the password; otherwise COWBELL_PASSWORD does", true},
      {"tls-ca", "FILE", "", "The authority that rediss:// servers are checked against", true},
      {"tls-cert", "FILE", "", "The agent's certificate, for servers that ask for one", true},
      {"tls-key", "FILE", "", "That certificate's key", true},
      {"tls-server-name", "NAME", "", "What a server's certificate must name, if not its host",
       true},
      {"host-root", "DIR", "", "The folder that holds the host's proc and sys"}};
  return specs;
}

Result<Settings> Settings::resolve(const GivenOptions& file, const GivenOptions& flags) {
  OptionTexts options = flags.options;
  options.insert(file.options.begin(), file.options.end());
  for (const OptionSpec& spec : option_specs()) options.emplace(spec.name, spec.default_text);

  Settings settings{.texts = options,
                    .web_config_file = options["web-config-file"],
                    .state_dir = options["state-dir"]};
  for (const std::string_view host : split_at(options["allow-host"], ", ")) {
    settings.allowed_hosts.push_back(to_lower(host));
  }
  const auto tuner = tuner_options(options);
  const auto listen = listen_address(options["listen"]);
  const auto probes = parse_probe_tier(trimmed(options["probes"]));
  const auto threshold = equals_ignoring_case(trimmed(options["stall-threshold-ms"]), "auto")
                             ? 0
                             : number_option(options, "stall-threshold-ms", 2);
  const auto heartbeat = number_option(options, "heartbeat-ms", 0);
  const auto prefix_depth = number_option(options, "key-prefix-depth", 1, kDeepestKeyPrefix);
  auto targets = target_rules(flags.targets.empty() ? file.targets : flags.targets, file, options);
  COWBELL_TRY(tuner);
  COWBELL_TRY(listen);
  COWBELL_TRY(probes);
  COWBELL_TRY(threshold);
  COWBELL_TRY(heartbeat);
  COWBELL_TRY(prefix_depth);
  COWBELL_TRY(targets);
  settings.tuner = *tuner;
  settings.listen = *listen;
  settings.probes = *probes;
  settings.watch = {options["host-root"], *threshold, *heartbeat, *prefix_depth};
  settings.targets = std::move(*targets);
  return settings;
}

}  // namespace cowbell::agent
