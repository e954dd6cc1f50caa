#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "agent/cli/api_view.h"
#include "agent/cli/stall_view.h"
#include "agent/cli/storm_view.h"
#include "agent/outputs/flame_graph.h"
#include "agent/sources/split.h"
#include "common/clock.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

struct ReportOptions {
  std::string target;
  int64_t last = 0;
  std::string since;
  std::string stall;
  std::string flame_graph;
};

constexpr int64_t kSavesReported = 5;
constexpr int64_t kStallsReported = 20;
constexpr int64_t kStormsReported = 5;

Result<int64_t> parse_since(const std::string& text) {
  if (text.empty()) return 0;
  const size_t unit = std::string_view("smhd").find(to_lower(text.back()));
  const double count = parse_double(text.substr(0, text.size() - 1)).value_or(-1);
  if (unit == std::string_view::npos || count < 0 || count > 1e9) {
    return fail("--since takes a time such as 90s, 30m, 12h or 7d, not " + quote(text));
  }
  const double milliseconds = count * std::array{1e3, 60e3, 3600e3, 86400e3}.at(unit);
  return SystemClock().unix_ms() - static_cast<int64_t>(milliseconds);
}

void print_server(const Json& target) {
  std::vector<std::vector<std::string>> rows;
  if (target.contains("problem")) rows.push_back({"Problem", text_at(target, "problem")});
  if (target.contains("product")) {
    const bool limited = target.value("maxmemory_bytes", int64_t{0}) > 0;
    rows.push_back(
        {"Server", fmt::format("{} {}, {} keys in {}{}", text_at(target, "product"),
                               text_at(target, "version"), count_at(target, "keys"),
                               size_at(target, "used_memory_bytes"),
                               limited ? " of " + size_at(target, "maxmemory_bytes") : "")});
    rows.push_back(
        {"Removed", fmt::format("{} keys evicted, {} expired", count_at(target, "evicted_keys"),
                                count_at(target, "expired_keys"))});
  }
  if (target.contains("thp")) rows.push_back({"THP", text_at(target["thp"], "meaning")});
  if (target.contains("why_no_process"))
    rows.push_back({"No process", text_at(target, "why_no_process")});
  if (target.contains("syncs")) {
    std::string syncs;
    for (const auto& item : target["syncs"].items()) {
      syncs += fmt::format("{}{} {} in {}", syncs.empty() ? "" : "; ", item.key(),
                           count_at(item.value(), "count"), duration_at(item.value(), "seconds"));
    }
    rows.push_back({"fsync", syncs});
  }
  if (const Json& forecast = target.at("forecast"); forecast.value("based_on_saves", 0) > 0) {
    rows.push_back(
        {"Next save",
         fmt::format("fork {}, extra memory {}, headroom {}{}",
                     duration_at(forecast, "fork_seconds"), size_at(forecast, "extra_memory_bytes"),
                     size_at(target, "headroom_bytes"),
                     forecast.value("fits", true) ? "" : ": IT WILL NOT FIT")});
  }
  fmt::print("{} is {}\n{}", text_at(target, "target"), text_at(target, "state"), table_text(rows));
}

void print_save(const Json& save) {
  const std::string detail = text_at(save, "detail");
  fmt::print("\n{}  {} save, {}{}, {}\n", time_at(save, "started_unix_ms"), text_at(save, "kind"),
             text_at(save, "outcome"), detail.empty() ? "" : " (" + detail + ")",
             duration_at(save, "duration_seconds"));
  std::string fork = duration_at(save, "fork_seconds");
  if (save.contains("fork_page_table_seconds")) {
    fork += fmt::format(
        ": {} copying {} of page tables, {} in reclaim, {} off the CPU",
        duration_at(save, "fork_page_table_seconds"), size_at(save, "page_table_bytes"),
        duration_at(save, "fork_reclaim_seconds"), duration_at(save, "fork_off_cpu_seconds"));
  }
  if (save.value("fork_throttled_seconds", 0.0) > 0) {
    fork += " (" + duration_at(save, "fork_throttled_seconds") + " throttled)";
  }
  std::vector<std::vector<std::string>> rows{{"Fork", fork}};
  if (save.contains("copied_bytes")) {
    std::string copied =
        size_at(save, "copied_bytes") + " in " + count_at(save, "cow_faults") + " faults";
    if (save.contains("fault_seconds"))
      copied += ", which took " + duration_at(save, "fault_seconds");
    if (save.contains("copied_after_exit_bytes")) {
      copied += "; " + size_at(save, "copied_after_exit_bytes") + " more after the child had gone";
    }
    rows.push_back({"Copied", copied});
  }
  if (save.contains("amplification")) {
    rows.push_back(
        {"THP", fmt::format("amplification {:.2f}, {} huge pages split",
                            save["amplification"].get<double>(), count_at(save, "thp_splits"))});
  }
  if (save.contains("syncs")) {
    rows.push_back({"fsync", count_at(save, "syncs") + " in " + duration_at(save, "sync_seconds")});
  }
  rows.push_back({"Extra memory", size_at(save, "extra_memory_bytes")});
  if (!save.value("probed", true))
    rows.push_back({"Source", "the server's INFO; it was not probed"});
  fmt::print("{}", table_text(rows));
}

void print_stalls(const Json& target) {
  std::vector<std::vector<std::string>> rows;
  for (const Json& stall : target["stalls"]) {
    std::string evidence = text_at(stall, "evidence");
    if (stall.contains("pattern")) evidence += "; " + text_at(stall, "pattern");
    if (stall.contains("coincides")) evidence += "; during " + text_at(stall, "coincides");
    rows.push_back({text_at(stall, "id"), time_at(stall, "started_unix_ms"),
                    duration_at(stall, "duration_seconds"), text_at(stall, "cause"), evidence});
  }
  if (target.contains("ongoing_stall")) {
    const Json& stall = target["ongoing_stall"];
    rows.push_back({text_at(stall, "id"), time_at(stall, "started_unix_ms"),
                    duration_at(stall, "duration_seconds"), text_at(stall, "state"),
                    "it has not ended"});
  }
  fmt::print("\n{}\n{}", rows.empty() ? "No stalls." : "Stalls (--stall ID shows one in full)",
             table_text(rows));
}

void print_report(const Json& target) {
  print_server(target);
  if (target["saves"].empty() && !target.contains("running_save")) fmt::print("\nNo saves.\n");
  for (const Json& save : target["saves"]) print_save(save);
  if (target.contains("running_save")) print_save(target["running_save"]);
  for (const Json& storm : target["storms"]) fmt::print("{}", storm_text(storm));
  print_stalls(target);
}

// `wanted` is "last", "longest", or an id or its beginning.
Result<Json> find_stall(const Json& stalls, const std::string& wanted, int64_t since_unix_ms) {
  const bool by_id = wanted != "last" && wanted != "longest";
  const char* order = wanted == "longest" ? "duration_seconds" : "started_unix_ms";
  const Json* found = nullptr;
  for (const Json& stall : stalls) {
    if (stall.at("started_unix_ms") < since_unix_ms) continue;
    if (by_id && !stall.value("id", "").starts_with(wanted)) continue;
    if (by_id && found != nullptr)
      return fail("several stalls have an id that begins " + quote(wanted));
    if (found == nullptr || stall.at(order) > found->at(order)) found = &stall;
  }
  if (found != nullptr) return *found;
  return fail(by_id ? "the agent has no stall " + quote(wanted)
                    : "the agent has recorded no stall");
}

Result<int> report_stall(const Invocation& invocation, const ReportOptions& options,
                         int64_t since_unix_ms) {
  const Result<Json> stalls = ask_for_list(invocation, "stalls", options.target);
  COWBELL_TRY(stalls);
  const Result<Json> stall = find_stall(*stalls, to_lower(trimmed(options.stall)), since_unix_ms);
  COWBELL_TRY(stall);
  fmt::print("{}", invocation.json ? json_text(*stall, 2) + "\n" : stall_text(*stall));
  if (options.flame_graph.empty()) return 0;
  const Result<std::string> image = stall_flame_graph(*stall);
  COWBELL_TRY(image);
  COWBELL_TRY(write_report_file(options.flame_graph, *image));
  if (!invocation.json) fmt::print("\nWrote {}\n", options.flame_graph);
  return 0;
}

Result<int> run_report(const Invocation& invocation, const ReportOptions& options) {
  const Result<int64_t> since_unix_ms = parse_since(options.since);
  COWBELL_TRY(since_unix_ms);
  if (options.last < 0) return fail("--last is a positive number");
  if (!options.stall.empty()) return report_stall(invocation, options, *since_unix_ms);
  if (!options.flame_graph.empty()) return fail("--flame-graph needs --stall");
  Result<Json> targets = ask_for_list(invocation, "targets", options.target);
  COWBELL_TRY(targets);
  for (const auto& [name, usual] : {std::pair{"saves", kSavesReported},
                                    {"stalls", kStallsReported},
                                    {"storms", kStormsReported}}) {
    const int64_t limit = options.last > 0 ? options.last : (options.since.empty() ? usual : -1);
    const Result<Json> records = ask_for_list(invocation, name, options.target, limit);
    COWBELL_TRY(records);
    for (Json& target : *targets) {
      target[name] = Json::array();
      for (const Json& record : *records) {
        if (record.at("target") == target.at("target") &&
            record.at("started_unix_ms") >= *since_unix_ms) {
          target[name].push_back(record);
        }
      }
    }
  }
  if (invocation.json) {
    fmt::print("{}\n", json_text({{"targets", *targets}}, 2));
    return 0;
  }
  for (const Json& target : *targets) {
    if (&target != &targets->front()) fmt::print("\n");
    print_report(target);
    if (options.last == 0 && options.since.empty() && target["stalls"].size() == kStallsReported) {
      fmt::print("These are the newest {}. Try --stall longest, --last N or --since 12h.\n",
                 kStallsReported);
    }
  }
  return 0;
}

}  // namespace

Subcommand report_subcommand() {
  auto options = std::make_shared<ReportOptions>();
  return {
      .name = "report",
      .help =
          "List saves, stalls and eviction storms, with their causes and the next save's forecast",
      .options = {{"--target", "Only the server at this URL", &options->target},
                  {"--last", "The newest N of each (default: 5, and 20 stalls)", &options->last},
                  {"--since", "All those of the last 90s, 30m, 12h, 7d, ...", &options->since},
                  {"--stall", "Show one stall in full: its id, last or longest", &options->stall},
                  {"--flame-graph", "Write that stall's flame graph to this SVG file",
                   &options->flame_graph}},
      .run = [options](const Invocation& invocation) { return run_report(invocation, *options); }};
}

}  // namespace cowbell::agent
