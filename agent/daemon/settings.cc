#include "agent/daemon/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "agent/sources/credentials.h"
#include "agent/sources/split.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostTargets = 64;

Result<int> milliseconds_option(const OptionTexts& options, const std::string& name, int least) {
  const int64_t value = parse_int64(trimmed(options.at(name))).value_or(-1);
  if (value >= least && value <= 60'000) return static_cast<int>(value);
  return fail(
      fmt::format("{} is a number from {} to 60000, not {}", name, least, quote(options.at(name))));
}

Result<TunerOptions> tuner_options(const OptionTexts& options) {
  const auto* mode = std::find(kTuneModeNames.begin(), kTuneModeNames.end(),
                               to_lower(trimmed(options.at("tune"))));
  if (mode == kTuneModeNames.end()) {
    return fail("tune is off, advise or apply, not " + quote(options.at("tune")));
  }
  const auto allowed = parse_knobs({options.at("tune-allow")});
  const auto window = milliseconds_option(options, "tune-window-ms", 500);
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

Result<std::vector<Endpoint>> resolve_targets(std::vector<OptionTexts> targets,
                                              const OptionTexts& shared) {
  if (targets.empty()) targets.push_back({{"url", "redis://127.0.0.1:6379"}});
  if (targets.size() > kMostTargets) {
    return fail(fmt::format("one agent watches at most {} targets", kMostTargets));
  }
  std::vector<Endpoint> endpoints;
  std::set<std::string> names;
  for (OptionTexts& target : targets) {
    target.insert(shared.begin(), shared.end());
    Result<Endpoint> endpoint = endpoint_with_credentials(
        target["url"], target["password-file"],
        {.ca = target["tls-ca"], .certificate = target["tls-cert"], .key = target["tls-key"]});
    COWBELL_TRY(endpoint);
    if (!names.insert(endpoint->name()).second) {
      return fail("the target " + endpoint->name() + " is given twice");
    }
    endpoints.push_back(std::move(*endpoint));
  }
  return endpoints;
}

}  // namespace

const std::vector<OptionSpec>& option_specs() {
  static const std::vector<OptionSpec> specs{
      {"listen", "HOST:PORT", "127.0.0.1:19121", "Where to serve metrics, the API and the page"},
      {"state-dir", "DIR", "", "Where records outlive a restart; without it, they do not"},
      {"tune", "MODE", "advise", "off, advise or apply"},
      {"tune-allow", "KNOB,...", "", "The knobs that --tune apply may change"},
      {"tune-window-ms", "N", "30000", "The tuner judges by windows of this length"},
      {"probes", "TIER", "auto", "auto, function, kprobe, tracepoint or off"},
      {"stall-threshold-ms", "N", "50", "The shortest wait that is recorded as a stall"},
      {"heartbeat-ms", "N", "25", "How often each server is pinged; 0 for never"},
      {"password-file", "FILE", "", "Holds the password; otherwise COWBELL_PASSWORD does", true},
      {"tls-ca", "FILE", "", "The authority that rediss:// servers are checked against", true},
      {"tls-cert", "FILE", "", "The agent's certificate, for servers that ask for one", true},
      {"tls-key", "FILE", "", "That certificate's key", true},
      {"host-root", "DIR", "", "The folder that holds the host's proc and sys"}};
  return specs;
}

Result<Settings> Settings::resolve(const GivenOptions& file, const GivenOptions& flags) {
  OptionTexts options = flags.options;
  options.insert(file.options.begin(), file.options.end());
  for (const OptionSpec& spec : option_specs()) options.emplace(spec.name, spec.default_text);

  Settings settings{.state_dir = options["state-dir"]};
  const auto tuner = tuner_options(options);
  const auto listen = listen_address(options["listen"]);
  const auto probes = parse_probe_tier(trimmed(options["probes"]));
  const auto threshold = milliseconds_option(options, "stall-threshold-ms", 2);
  const auto heartbeat = milliseconds_option(options, "heartbeat-ms", 0);
  auto targets = resolve_targets(flags.targets.empty() ? file.targets : flags.targets, options);
  COWBELL_TRY(tuner);
  COWBELL_TRY(listen);
  COWBELL_TRY(probes);
  COWBELL_TRY(threshold);
  COWBELL_TRY(heartbeat);
  COWBELL_TRY(targets);
  settings.tuner = *tuner;
  settings.listen = *listen;
  settings.probes = *probes;
  settings.watch = {options["host-root"], *threshold, *heartbeat};
  settings.targets = std::move(*targets);
  return settings;
}

}  // namespace cowbell::agent
