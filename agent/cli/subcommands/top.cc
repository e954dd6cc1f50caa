#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <thread>

#include "agent/cli/api_view.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

struct TopOptions {
  std::string target;
  double interval_seconds = 1;
  int64_t count = 0;
};

constexpr int64_t kStallsInTop = 10;

std::string role_of(const Json& target) {
  if (target.value("mode", "") == "sentinel") return "sentinel";
  const std::string role = text_at(target, "role");
  return role == "master" ? "primary" : (role == "slave" ? "replica" : role);
}

std::string hits_in(const Json& activity) {
  const double hits = activity.value("hits_per_second", 0.0);
  const double reads = hits + activity.value("misses_per_second", 0.0);
  return reads > 0 ? fmt::format("{:.0f}%", 100 * hits / reads) : "-";
}

std::string targets_table(std::vector<Json> targets) {
  std::stable_sort(targets.begin(), targets.end(), [](const Json& left, const Json& right) {
    return rank_of(left) > rank_of(right);
  });
  std::vector<std::vector<std::string>> rows{{"TARGET", "STATE", "ROLE", "MEMORY", "HEADROOM",
                                              "CMD/s", "HITS", "EVICT/s", "EXPIRE/s", "SAVE",
                                              "FORK", "COPIED", "PROBLEMS"}};
  for (const Json& target : targets) {
    const Json activity = target.value("activity", Json::object());
    const Json save = target.value("running_save", Json::object());
    std::string problems;
    for (const std::string& check : target.value("problems", std::vector<std::string>())) {
      problems += (problems.empty() ? "" : ",") + plain_text(check, 40);
    }
    rows.push_back(
        {text_at(target, "target"), text_at(target, "state"), role_of(target),
         size_at(target, "used_memory_bytes"), size_at(target, "headroom_bytes"),
         count_at(activity, "commands_per_second"), hits_in(activity),
         count_at(activity, "evictions_per_second"), count_at(activity, "expiries_per_second"),
         save.empty() ? "-" : text_at(save, "kind") + " " + duration_at(save, "duration_seconds"),
         duration_at(save, "fork_seconds"), size_at(save, "copied_bytes"),
         problems.empty() ? "-" : problems});
  }
  return table_text(rows);
}

std::string stalls_table(std::vector<Json> stalls) {
  std::sort(stalls.begin(), stalls.end(), [](const Json& left, const Json& right) {
    return left.at("started_unix_ms") > right.at("started_unix_ms");
  });
  if (stalls.size() > kStallsInTop) stalls.resize(kStallsInTop);
  std::vector<std::vector<std::string>> rows{{"STALLED AT", "TARGET", "FOR", "CAUSE", "EVIDENCE"}};
  for (const Json& stall : stalls) {
    rows.push_back({time_at(stall, "started_unix_ms"), text_at(stall, "target"),
                    duration_at(stall, "duration_seconds"), text_at(stall, "cause"),
                    text_at(stall, "evidence")});
  }
  return stalls.empty() ? "  No stalls.\n" : table_text(rows);
}

Result<std::string> top_frame(const Invocation& invocation, const TopOptions& options) {
  const Result<Json> targets = ask_for_list(invocation, "targets", options.target);
  COWBELL_TRY(targets);
  const Result<Json> stalls = ask_for_list(invocation, "stalls", options.target, kStallsInTop);
  COWBELL_TRY(stalls);
  if (invocation.json) return json_text({{"targets", *targets}, {"stalls", *stalls}});
  return targets_table(*targets) + "\n" + stalls_table(stalls->get<std::vector<Json>>());
}

Result<int> run_top(const Invocation& invocation, const TopOptions& options) {
  if (!(options.interval_seconds >= 0.1 && options.interval_seconds <= 3600)) {
    return fail("--interval is from 0.1 to 3600 seconds");
  }
  if (options.count < 0) return fail("--count is a positive number");
  const bool redraws = isatty(STDOUT_FILENO) != 0 && !invocation.json;
  for (int64_t shown = 0; options.count == 0 || shown < options.count; ++shown) {
    if (shown > 0)
      std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
    const Result<std::string> frame = top_frame(invocation, options);
    // A screen that is being watched outlasts a restart of the agent.
    if (shown == 0 || !redraws) COWBELL_TRY(frame);
    const std::string& text = frame ? *frame : frame.error().message;
    // Home, clear, and no wrapping of long lines while the frame is written.
    fmt::print("{}{}{}\n", redraws ? "\x1b[H\x1b[J\x1b[?7l" : "", text, redraws ? "\x1b[?7h" : "");
    std::fflush(stdout);
  }
  return 0;
}

}  // namespace

Subcommand top_subcommand() {
  auto options = std::make_shared<TopOptions>();
  return {.name = "top",
          .help = "Show each server's load, running save and latest stalls, live",
          .options = {{"--target", "Only the server with this name or URL", &options->target},
                      {"--interval", "Seconds between updates", &options->interval_seconds},
                      {"--count", "Stop after this many updates", &options->count}},
          .run = [options](const Invocation& invocation) { return run_top(invocation, *options); }};
}

}  // namespace cowbell::agent
