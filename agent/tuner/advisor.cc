#include "agent/tuner/advisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "agent/sources/shell_words.h"
#include "agent/sources/split.h"
#include "agent/tuner/host_knobs.h"
#include "agent/tuner/knob_values.h"

namespace cowbell::agent {
namespace {

constexpr std::string_view kRestartKnob = "restart";

std::string restart_command(const Process& process) {
  const std::string groups = process.read("cgroup").value_or("");
  const auto plain = [](unsigned char character) {
    return std::isalnum(character) || std::string_view("-_.@").find(character) != std::string::npos;
  };
  for (const std::string_view line : split_at(groups, "\n")) {
    const std::string_view unit = line.substr(line.rfind('/') + 1);
    if (line.find(":/system.slice/") != std::string_view::npos && unit.ends_with(".service") &&
        std::all_of(unit.begin(), unit.end(), plain)) {
      return fmt::format("systemctl restart {}", unit);
    }
  }
  return fmt::format("kill {}  # then start the server again", process.pid());
}

// A second agent for this one server, so it needs a port and a folder of its own. It runs as root,
// and so keeps out of the folder that the first agent can write to.
std::string collapse_command(const Endpoint& endpoint, const std::string& root) {
  static const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string name = endpoint.name().substr(endpoint.name().find("//") + 2);
  std::ranges::replace(name, '/', '-');
  return fmt::format(
      "{} {} --listen 127.0.0.1:0 --heartbeat-ms 0 --state-dir {}{} --tune apply --tune-allow "
      "collapse",
      shell_word(program), target_options(endpoint),
      shell_word(root + "/var/lib/cowbell-collapse/" + name),
      root.empty() ? "" : " --host-root " + shell_word(root));
}

}  // namespace

Advisor::Advisor(const Target& target, std::string root) : target_(target), root_(std::move(root)) {
  for (const auto rules :
       {huge_page_rules(), kernel_memory_rules(), server_rules(), advice_only_rules()}) {
    for (const Rule& rule : rules) {
      opinions_.push_back({&rule, {.knob = find_knob(rule.knob), .target = target.state()->name}});
    }
  }
}

// Nothing if the knob does not bear on this server.
std::optional<std::string> Advisor::value_of(const Knob& knob, const TargetState& state) const {
  if (knob.scope == KnobScope::kHost || knob.scope == KnobScope::kProcess ||
      knob.name == kRestartKnob) {
    if (!state.process) return std::nullopt;
    if (knob.scope == KnobScope::kProcess) return "off";
    if (knob.name == kRestartKnob) return fmt::format("pid {}", state.process->pid());
    const Result<std::string> value = read_host_knob(root_, knob);
    return value ? std::optional(*value) : std::nullopt;
  }
  const ServerConfig& config = *state.poll->config;
  if (config.empty()) return std::string(knob.usual);
  const auto found = config.find(knob.name);
  return found == config.end() ? std::nullopt : std::optional(found->second);
}

std::string Advisor::command_for(const Advice& advice, const TargetState& state) const {
  const Knob& knob = *advice.knob;
  if (knob.scope == KnobScope::kHost) return host_command(knob, advice.proposal.to);
  if (knob.scope == KnobScope::kProcess) return collapse_command(target_.endpoint(), root_);
  if (knob.name == kRestartKnob) return restart_command(*state.process);
  return server_command(target_.endpoint(), knob, advice.proposal.to);
}

void Advisor::consider(const TargetState& state, const Windows& windows, bool window_ended) {
  static const Window kNoWindow;
  for (Opinion& opinion : opinions_) {
    if (window_ended) opinion.held_in <<= 1;
    if (opinion.held_in.none()) opinion.stands = false;
    if (!state.poll) continue;

    Advice& advice = opinion.advice;
    const std::optional<std::string> value = value_of(*advice.knob, state);
    if (value != advice.from) {
      // What was seen under another value says nothing of this one.
      opinion.held_in.reset();
      opinion.stands = false;
      advice.from = value.value_or("");
    }
    if (!value || (opinion.rule->per_window && !window_ended)) continue;
    const Window& latest = windows.empty() ? kNoWindow : windows.back();
    if (std::optional<Proposal> proposal = opinion.rule->propose({state, latest, *value, root_})) {
      advice.proposal = std::move(*proposal);
      advice.command = command_for(advice, state);
      opinion.held_in.set(0);
      opinion.stands |= !opinion.rule->per_window || opinion.held_in.count() >= 3;
    }
  }
}

std::vector<Advice> Advisor::advice() const {
  std::vector<Advice> standing;
  for (const Opinion& opinion : opinions_) {
    if (opinion.stands) standing.push_back(opinion.advice);
  }
  return standing;
}

}  // namespace cowbell::agent
