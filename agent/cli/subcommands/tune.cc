#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <memory>
#include <nlohmann/json.hpp>

#include "agent/cli/subcommand.h"
#include "agent/daemon/settings.h"
#include "agent/model/units.h"
#include "agent/tuner/one_shot.h"

namespace cowbell::agent {
namespace {

constexpr const char* kTunePath = "/api/v1/tune";
constexpr const char* kInstalledConfig = "/etc/cowbell/agent.toml";
constexpr const char* kInstalledStateDir = "/var/lib/cowbell-agent";

struct TuneArguments {
  std::vector<std::string> knobs;
  bool persist = false;
  bool retry = false;
  std::string config;
  std::string state_dir;
  std::vector<std::string> targets;
  std::string password_file;
  std::string root;
};

// A server's words end up in evidence and outcomes.
void print_tune_line(const std::string& line) {
  fmt::print("{}\n", plain_text(line, 2000));
  std::fflush(stdout);
}

void print_advice(const Advice& advice) {
  const KnobScope scope = advice.knob->scope;
  print_tune_line(fmt::format("{}: {} -> {} for {}{}", advice.knob->name, advice.from,
                              advice.proposal.to, advice.target,
                              scope == KnobScope::kHost         ? " (host-wide)"
                              : scope == KnobScope::kAdviceOnly ? " (advice only)"
                                                                : ""));
  print_tune_line("  Evidence:    " + advice.proposal.evidence);
  print_tune_line("  Gain:        " + advice.proposal.gain);
  print_tune_line("  Command:     " + advice.command);
  if (scope == KnobScope::kHost) {
    print_tune_line(fmt::format("  With checks: sudo cowbell tune apply {}", advice.knob->name));
  }
  if (!advice.obstacle.empty()) print_tune_line("  Not applied: " + advice.obstacle);
  print_tune_line("");
}

Result<int> show_tuning(const Invocation& invocation) {
  const Result<std::string> answer = ask_agent(invocation, kTunePath);
  COWBELL_TRY(answer);
  const Result<TuningReport> report = TuningReport::from_json_text(*answer);
  COWBELL_TRY(report);
  if (invocation.json) {
    fmt::print("{}\n", *answer);
    return 0;
  }
  for (const Advice& advice : report->advice) print_advice(advice);
  if (report->advice.empty()) {
    print_tune_line(report->mode == TuneMode::kOff ? "The tuner is off."
                                                   : "The tuner has no advice.");
  }
  for (const TuningReport::Server& server : report->servers) {
    if (!server.collapse) continue;
    const CollapseStatus& status = *server.collapse;
    print_tune_line(
        fmt::format("collapse on {}: {}", server.target,
                    status.ready ? size_text(double(status.huge_bytes)) + " on huge pages"
                    : status.obstacle.empty() ? "waiting for a save to end, or rebuilding"
                                              : status.obstacle));
  }
  if (!report->on_trial.empty()) print_tune_line("On trial: " + report->on_trial);
  if (!report->problem.empty()) print_tune_line("Problem: " + report->problem);
  return 0;
}

Result<GivenOptions> agent_config(const TuneArguments& arguments) {
  if (!arguments.config.empty()) return read_config_file(arguments.config);
  const bool is_installed_agent =
      arguments.state_dir.empty() && access(kInstalledConfig, R_OK) == 0;
  return is_installed_agent ? read_config_file(kInstalledConfig) : GivenOptions();
}

std::string agent_state_dir(const TuneArguments& arguments, const GivenOptions& config) {
  if (!arguments.state_dir.empty()) return arguments.state_dir;
  const auto found = config.options.find("state-dir");
  return found == config.options.end() ? kInstalledStateDir : found->second;
}

// From the agent if it answers and no journal is named: its folder is closed to most users.
Result<nlohmann::json> tuning_history(const Invocation& invocation,
                                      const TuneArguments& arguments) {
  if (arguments.config.empty() && arguments.state_dir.empty()) {
    if (const Result<std::string> answer = ask_agent(invocation, kTunePath)) {
      return nlohmann::json::parse(*answer).at("changes");
    }
  }
  const Result<GivenOptions> config = agent_config(arguments);
  COWBELL_TRY(config);
  Journal agents(agent_state_dir(arguments, *config));
  Journal hosts(arguments.root + kHostJournalFolder);
  COWBELL_TRY(agents.load());
  COWBELL_TRY(hosts.load());
  return nlohmann::json(merged_history(agents, hosts));
}

Result<int> show_tuning_history(const Invocation& invocation, const TuneArguments& arguments) {
  const Result<nlohmann::json> changes = tuning_history(invocation, arguments);
  COWBELL_TRY(changes);
  if (invocation.json) {
    fmt::print("{}\n", nlohmann::json{{"changes", *changes}}.dump());
    return 0;
  }
  if (changes->empty()) print_tune_line("The tuner has changed nothing.");
  for (const nlohmann::json& change : *changes) {
    const auto text = [&](const char* field) { return change.at(field).get<std::string>(); };
    const time_t began = change.at("began_unix_ms").get<int64_t>() / 1000;
    std::tm local{};
    std::array<char, 32> when{};
    std::strftime(when.data(), when.size(), "%F %T", localtime_r(&began, &local));
    print_tune_line(fmt::format("{}  {} {} -> {} on {}: {}{}", when.data(), text("knob"),
                                text("from"), text("to"),
                                text("target").empty() ? "the host" : text("target"), text("state"),
                                change.at("persisted") == true ? ", and set at each boot" : ""));
    if (!text("evidence").empty()) print_tune_line("  Evidence: " + text("evidence"));
    if (!text("outcome").empty()) print_tune_line("  Outcome:  " + text("outcome"));
  }
  return 0;
}

volatile std::sig_atomic_t tune_interrupted = 0;

Result<int> run_one_shot(const Invocation& invocation, const std::string& root,
                         LiveKnobValues::Locate locate,
                         const std::function<Result<bool>(const OneShot&)>& work,
                         const std::string& when_silent) {
  LiveKnobValues values(root, std::move(locate));
  const SystemClock clock;
  std::vector<std::string> said;
  const OneShot tool{
      root,
      values,
      clock,
      [&] { return ask_agent(invocation, kTunePath).and_then(TuningReport::from_json_text); },
      [] { usleep(250'000); },
      [&](const std::string& line) {
        said.push_back(plain_text(line, 2000));
        if (!invocation.json) print_tune_line(line);
      },
      [] { return tune_interrupted != 0; }};
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(number, [](int /*number*/) { tune_interrupted = 1; });
  }
  const Result<bool> all_well = work(tool);
  COWBELL_TRY(all_well);
  if (said.empty()) tool.say(when_silent);
  if (invocation.json) {
    fmt::print("{}\n", nlohmann::json{{"ok", *all_well}, {"messages", said}}.dump());
  }
  return *all_well ? 0 : 1;
}

Result<int> apply_host_knobs(const Invocation& invocation, const TuneArguments& arguments) {
  const auto knobs = parse_knobs(arguments.knobs);
  COWBELL_TRY(knobs);
  for (const Knob* knob : *knobs) {
    if (knob->scope == KnobScope::kHost) continue;
    return fail(
        fmt::format("{0} is not host-wide; the agent applies it with --tune apply --tune-allow {0}",
                    knob->name));
  }
  return run_one_shot(
      invocation, arguments.root, {},
      [&](const OneShot& tool) { return tool.apply(*knobs, arguments.persist, arguments.retry); },
      "No knob was named.");
}

// Among the agent's targets, or those that it discovers. With neither, the name is the address.
Result<std::vector<Endpoint>> locate_server(const TuneArguments& arguments,
                                            const GivenOptions& config, const std::string& name) {
  GivenOptions flags{.options = {{"tune", "off"}}};
  if (!arguments.password_file.empty()) flags.options["password-file"] = arguments.password_file;
  for (const std::string& url : arguments.targets) flags.targets.push_back({{"url", url}});
  if (flags.targets.empty() && config.targets.empty() &&
      !switch_option(config.options, "discover").value_or(false)) {
    flags.targets.push_back({{"url", name}});
  }
  const Result<Settings> settings = Settings::resolve(config, flags);
  COWBELL_TRY(settings);
  for (const ConfiguredTarget& target : settings->targets.configured) {
    if (target.spec.name == name) return target.spec.endpoints;
  }
  if (!settings->targets.discover) return fail(name + " is not among the targets");
  ServerScan scan(arguments.root);
  for (const FoundServer* server : scan.scan()) {
    if (server->name != name) continue;
    if (const auto spec = settings->targets.spec_for(*server)) return spec->endpoints;
  }
  if (scan.unreadable() > 0) return fail("only root can look for " + name);
  return Failure(Error{"the server has gone", ESRCH});
}

Result<int> undo_changes(const Invocation& invocation, const TuneArguments& arguments) {
  const auto knobs = parse_knobs(arguments.knobs);
  const auto config = agent_config(arguments);
  COWBELL_TRY(knobs);
  COWBELL_TRY(config);
  const std::string agents = agent_state_dir(arguments, *config);
  const std::string hosts = arguments.root + kHostJournalFolder;
  // Trouble with one journal must not leave the other's changes in force.
  const auto undo_both = [&](const OneShot& tool) -> Result<bool> {
    const Result<bool> on_host = tool.undo(hosts, *knobs);
    const Result<bool> by_agent = tool.undo(agents, *knobs);
    COWBELL_TRY(on_host);
    COWBELL_TRY(by_agent);
    return *on_host && *by_agent;
  };
  return run_one_shot(
      invocation, arguments.root,
      [&](const std::string& name) { return locate_server(arguments, *config, name); }, undo_both,
      fmt::format("There is nothing to undo in {} or {}.", agents, hosts));
}

}  // namespace

Subcommand tune_subcommand() {
  const auto given = std::make_shared<TuneArguments>();
  const auto with_arguments = [&](auto run) {
    return [given, run](const Invocation& invocation) { return run(invocation, *given); };
  };
  const Option config{"--config", "The agent's file (default: /etc/cowbell/agent.toml)",
                      &given->config};
  const Option state_dir{"--state-dir", "The agent's folder (default: /var/lib/cowbell-agent)",
                         &given->state_dir};
  const Option root{"--host-root", "The folder that holds the host's proc, sys, etc and var",
                    &given->root};
  const Subcommand apply{
      "apply",
      "As root: follow the advice on host-wide knobs, and revert what does harm",
      {{"knobs", "The knobs that may change", &given->knobs, true},
       {"--persist", "Set them again at each boot", &given->persist},
       {"--retry", "Even if a knob did harm before, or someone else changed it", &given->retry},
       root},
      with_arguments(apply_host_knobs)};
  const Subcommand undo{
      "undo",
      "Restore the original values, whether or not the agent is running",
      {{"knobs", "Only these (default: all)", &given->knobs},
       config,
       state_dir,
       {"--target", "A server's URL, if it needs a user name", &given->targets},
       {"--password-file", "Otherwise COWBELL_PASSWORD holds the password", &given->password_file},
       root},
      with_arguments(undo_changes)};
  const Subcommand history{"history",
                           "What was changed, and what came of it",
                           {config, state_dir, root},
                           with_arguments(show_tuning_history)};
  return {"tune", "Show the tuner's advice", {}, show_tuning, {apply, undo, history}};
}

}  // namespace cowbell::agent
