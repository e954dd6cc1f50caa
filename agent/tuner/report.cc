#include "agent/tuner/report.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace cowbell::agent {
namespace {

nlohmann::json advice_json(const Advice& advice) {
  return {{"knob", advice.knob->name},      {"scope", name_of(advice.knob->scope)},
          {"target", advice.target},        {"current", advice.from},
          {"proposed", advice.proposal.to}, {"evidence", advice.proposal.evidence},
          {"gain", advice.proposal.gain},   {"command", advice.command},
          {"obstacle", advice.obstacle}};
}

nlohmann::json server_json(const TuningReport::Server& server) {
  nlohmann::json json{{"target", server.target},
                      {"local", server.local},
                      {"collapse", nullptr},
                      {"windows", nlohmann::json::array()}};
  for (const Window& window : server.windows) {
    json["windows"].push_back({{"began_ms", window.began_ms},
                               {"ended_ms", window.ended_ms},
                               {"signals", window.signals}});
  }
  if (const auto& collapse = server.collapse) {
    json["collapse"] = {{"ready", collapse->ready},
                        {"rebuilds", collapse->rebuilds},
                        {"huge_bytes", collapse->huge_bytes},
                        {"failed_bytes", collapse->failed_bytes},
                        {"obstacle", collapse->obstacle}};
  }
  return json;
}

void collect_collapse(MetricSink& sink, const std::string& target, const CollapseStatus& status) {
  const Labels labels{{"target", target}};
  sink.gauge("cowbell_tuner_collapse_ready", "1 if the heap was rebuilt since the latest fork",
             labels, status.ready);
  sink.gauge("cowbell_tuner_collapse_huge_bytes", "Heap that the latest pass left on huge pages",
             labels, status.huge_bytes);
  sink.counter("cowbell_tuner_collapse_rebuilds_total", "Passes that followed the start or a fork",
               labels, status.rebuilds);
  sink.counter("cowbell_tuner_collapse_seconds_total", "Time spent scanning and collapsing", labels,
               status.busy_seconds);
  sink.counter("cowbell_tuner_collapse_errors_total", "Collapses that failed, retried or not",
               labels, status.errors);
}

}  // namespace

std::string TuningReport::to_json_text() const {
  nlohmann::json json{{"mode", kTuneModeNames[size_t(mode)]},
                      {"window_ms", window_ms},
                      {"boot_id", boot_id},
                      {"problem", problem},
                      {"on_trial", on_trial},
                      {"advice", nlohmann::json::array()},
                      {"changes", changes},
                      {"servers", nlohmann::json::array()}};
  for (const Advice& each : advice) json["advice"].push_back(advice_json(each));
  for (const Server& server : servers) json["servers"].push_back(server_json(server));
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Result<TuningReport> TuningReport::from_json_text(const std::string& text) try {
  const auto json = nlohmann::json::parse(text);
  const auto* mode =
      std::find(kTuneModeNames.begin(), kTuneModeNames.end(), json.at("mode").get<std::string>());
  if (mode == kTuneModeNames.end()) return fail("the agent is in an unknown tuning mode");
  TuningReport report{.mode = TuneMode(mode - kTuneModeNames.begin()),
                      .window_ms = json.at("window_ms"),
                      .boot_id = json.at("boot_id"),
                      .problem = json.at("problem"),
                      .on_trial = json.at("on_trial")};
  for (const auto& item : json.at("advice")) {
    const Knob* knob = find_knob(item.at("knob").get<std::string>());
    if (knob == nullptr) return fail("the agent names an unknown knob; is it of another version?");
    report.advice.push_back({knob,
                             item.at("target"),
                             item.at("current"),
                             {item.at("proposed"), item.at("evidence"), item.at("gain")},
                             item.at("command"),
                             item.at("obstacle")});
  }
  for (const auto& item : json.at("servers")) {
    Server& server = report.servers.emplace_back(Server{item.at("target"), item.at("local")});
    for (const auto& window : item.at("windows")) {
      server.windows.push_back({window.at("began_ms"), window.at("ended_ms"),
                                window.at("signals").get<decltype(Window::signals)>()});
    }
    if (const auto& collapse = item.at("collapse"); !collapse.is_null()) {
      server.collapse = CollapseStatus{.ready = collapse.at("ready"),
                                       .rebuilds = collapse.at("rebuilds"),
                                       .huge_bytes = collapse.at("huge_bytes"),
                                       .failed_bytes = collapse.at("failed_bytes"),
                                       .obstacle = collapse.at("obstacle")};
    }
  }
  return report;
} catch (const nlohmann::json::exception& error) {
  return fail(std::string("cannot understand the agent's answer: ") + error.what());
}

void TuningReport::collect(MetricSink& sink) const {
  for (const Advice& each : advice) {
    sink.gauge("cowbell_tuner_advice", "1 for each piece of advice that stands",
               {{"target", each.target},
                {"knob", std::string(each.knob->name)},
                {"scope", std::string(name_of(each.knob->scope))},
                {"proposed", each.proposal.to},
                {"command", each.command}},
               1);
  }
  std::map<Labels, int> counts;
  for (const Change& change : changes) {
    Labels labels{{"knob", std::string(change.knob->name)},
                  {"state", std::string(name_of(change.state))}};
    if (!change.target.empty()) labels.emplace_back("target", change.target);
    ++counts[labels];
  }
  for (const auto& [labels, count] : counts) {
    sink.gauge("cowbell_tuner_changes", "Changes in the history, by what came of them", labels,
               count);
  }
  for (const Server& server : servers) {
    if (server.collapse) collect_collapse(sink, server.target, *server.collapse);
  }
}

std::vector<Change> merged_history(const Journal& one, const Journal& other) {
  std::vector<Change> changes = one.changes();
  changes.insert(changes.end(), other.changes().begin(), other.changes().end());
  std::stable_sort(changes.begin(), changes.end(), [](const Change& left, const Change& right) {
    return left.began_unix_ms < right.began_unix_ms;
  });
  return changes;
}

}  // namespace cowbell::agent
