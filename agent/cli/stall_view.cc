#include "agent/cli/stall_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "agent/cli/api_view.h"
#include "agent/model/units.h"
#include "agent/outputs/flame_graph.h"

namespace cowbell::agent {
namespace {

constexpr size_t kBarWidth = 20;
constexpr double kSmallestShareShown = 0.04;
constexpr size_t kWidestFrameName = 200;
// By StallPart.
constexpr std::array<std::string_view, kStallPartNames.size()> kPartLabels{
    "running its own code",     "running in the kernel",  "waiting for a CPU", "blocked", "stopped",
    "stolen by the hypervisor", "serving others, or idle"};

std::string bar_line(double seconds, double total, const std::string& label) {
  const auto filled =
      static_cast<size_t>(std::lround(std::clamp(seconds / total, 0.0, 1.0) * kBarWidth));
  return fmt::format("  {:<{}} {:>8}  {}\n", std::string(filled, '#'), kBarWidth,
                     duration_text(seconds), label);
}

// In microseconds.
Stacks stacks_of(const Json& stall) {
  Stacks stacks;
  for (const Json& stack : stall.value("stacks", Json::array())) {
    std::vector<std::string> frames;
    for (const Json& frame : stack.at("frames")) {
      frames.push_back(plain_text(frame.get<std::string>(), kWidestFrameName));
    }
    if (stack.at("part") == "blocked") frames.emplace_back("[blocked]");
    stacks[frames] += std::llround(stack.at("seconds").get<double>() * 1e6);
  }
  return stacks;
}

// A flame graph on its side: each function under its caller, indented only where the stack forks.
std::string tree_text(const Stacks& stacks, double total) {
  const std::vector<FlameBox> boxes = merge_frames(stacks);
  const auto seconds_of = [](const FlameBox& box) {
    return static_cast<double>(box.end - box.start) / 1e6;
  };
  struct Level {
    double seconds = 0;
    size_t indent = 0;
  };
  std::vector<Level> callers{{seconds_of(boxes.front()), 0}};
  std::string text;
  for (const FlameBox& box : boxes) {
    const double seconds = seconds_of(box);
    if (box.depth == 0 || seconds < kSmallestShareShown * seconds_of(boxes.front())) continue;
    callers.resize(box.depth);
    const bool forks = seconds < (1 - kSmallestShareShown) * callers.back().seconds;
    callers.push_back({seconds, callers.back().indent + (forks ? 2 : 0)});
    text += bar_line(seconds, total,
                     fmt::format("{:{}}{}{}", "", callers.back().indent - (forks ? 2 : 0),
                                 forks ? "+ " : "", box.name));
  }
  return text;
}

std::string headline_of(const Json& stall) {
  return fmt::format("{} stalled for {} at {}: {}", text_at(stall, "target"),
                     duration_at(stall, "duration_seconds"), time_at(stall, "started_unix_ms"),
                     text_at(stall, "cause"));
}

}  // namespace

std::string stall_text(const Json& stall) {
  std::vector<std::vector<std::string>> rows{{"Evidence", text_at(stall, "evidence")}};
  if (stall.contains("pattern")) rows.push_back({"Recurs", text_at(stall, "pattern")});
  if (stall.contains("coincides")) rows.push_back({"During", text_at(stall, "coincides")});
  rows.push_back({"Next step", text_at(stall, "advice")});
  std::string text = headline_of(stall) + "\n" + table_text(rows);

  const double total = std::max(stall.at("duration_seconds").get<double>(), 1e-6);
  if (stall.contains("split_seconds")) {
    text += "\nWhere the time went\n";
    for (size_t part = 0; part < kPartLabels.size(); ++part) {
      const double seconds = stall["split_seconds"].value(std::string(kStallPartNames[part]), 0.0);
      if (seconds > 0) text += bar_line(seconds, total, std::string(kPartLabels[part]));
    }
  }
  const Stacks stacks = stacks_of(stall);
  if (!stacks.empty())
    text += "\nStacks, the outermost function first\n" + tree_text(stacks, total);
  return text;
}

Result<std::string> stall_flame_graph(const Json& stall) {
  const Stacks stacks = stacks_of(stall);
  if (stacks.empty()) return fail("stall " + text_at(stall, "id") + " has no stacks");
  return flame_graph(stacks, headline_of(stall), "us");
}

}  // namespace cowbell::agent
