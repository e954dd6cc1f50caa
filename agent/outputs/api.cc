#include "agent/outputs/api.h"

#include <algorithm>
#include <cmath>

#include "agent/model/findings.h"
#include "agent/model/record_json.h"
#include "agent/model/server_figures.h"
#include "agent/model/timeline.h"
#include "agent/outputs/timeline_json.h"
#include "agent/sources/shell_words.h"
#include "common/version.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kDefaultRangeMs = 900'000;
constexpr int64_t kLastHourMs = 3'600'000;

Json finding_json(const Finding& finding) {
  return {{"check", finding.check},
          {"severity", name_of(finding.severity)},
          {"evidence", finding.evidence},
          {"fix", finding.fix}};
}

void list_findings(const std::vector<Finding>& findings, const std::string& target, Json& list) {
  for (const Finding& finding : findings) {
    Json& json = list.emplace_back(finding_json(finding));
    if (!target.empty()) json["target"] = target;
  }
}

Json agent_json(const Exposition& exposition) {
  const Host host = Host::read(exposition.root);
  Json json;
  json["version"] = version();
  json["started_unix_ms"] = exposition.started_unix_ms;
  json["now_unix_ms"] = exposition.clock->unix_ms();
  json["listen"] = exposition.listen;
  json["tool"] = exposition.tool;
  json["keeps_history"] = exposition.keeps_history;
  list_findings(exposition.host_findings(host), "", json["findings"] = Json::array());
  json["kernel"] = host.kernel_release;
  put(json, "thp_mode", host.thp.mode);
  put(json, "thp_defrag", host.thp.defrag);
  put(json, "thp_max_ptes_shared", host.thp.max_ptes_shared);
  json["probes"] = Json::array();
  for (const ProbeStatus& status : exposition.probe_statuses()) {
    Json& probe = json["probes"].emplace_back();
    probe["probe"] = status.probe;
    probe["mechanism"] = status.mechanism;
    probe["attached"] = status.attached;
    probe["obstacle"] = status.obstacle;
  }
  return json;
}

void identify(const TargetState& state, Json& json) {
  json["target"] = state.name;
  for (const auto& [name, value] : state.labels) json["labels"][name] = value;
}

Json activity_json(const Activity& activity) {
  Json json;
  json["unix_ms"] = activity.unix_ms;
  json["commands_per_second"] = std::round(activity.commands);
  json["evictions_per_second"] = std::round(activity.evictions);
  json["expiries_per_second"] = std::round(activity.expiries);
  json["changes_per_second"] = std::round(activity.changes);
  json["hits_per_second"] = std::round(activity.hits);
  json["misses_per_second"] = std::round(activity.misses);
  return json;
}

void describe_server(const Info& info, Json& json) {
  json["product"] = info.product();
  json["version"] = info.version();
  json["role"] = info.text("role");
  json["mode"] = info.mode();
  if (const auto policy = info.text("maxmemory_policy"); !policy.empty()) json["policy"] = policy;
  put(json, "hit_ratio", hit_ratio(info));
  json["keys"] = info.keys();
  put(json, "used_memory_bytes", info.integer("used_memory"));
  put(json, "maxmemory_bytes", info.integer("maxmemory"));
  put(json, "clients", info.integer("connected_clients"));
  put(json, "evicted_keys", info.integer("evicted_keys"));
  put(json, "expired_keys", info.integer("expired_keys"));
  put(json, "miss_curve", MissCurve::of(info));
}

void describe_kernel(const KernelFigures& kernel, Json& json) {
  if (kernel.cow) json["cow_copied_bytes"] = kernel.cow->copied_bytes;
  if (!kernel.syncs) return;
  for (size_t file = 0; file < kFileKindNames.size(); ++file) {
    Json& syncs = json["syncs"][std::string(kFileKindNames[file])];
    syncs["count"] = kernel.syncs->duration[file].count();
    syncs["seconds"] = static_cast<double>(kernel.syncs->duration[file].sum_ns) / 1e9;
  }
  json["sync_in_flight_seconds"] = static_cast<double>(kernel.syncs->oldest_in_flight_ns) / 1e9;
}

void describe_recent_past(const TargetState& state, int64_t now_unix_ms, Json& json) {
  int count = 0;
  double longest_seconds = 0;
  for (const StallRecord& stall : *state.stalls) {
    if (now_unix_ms - stall.started_unix_ms > kLastHourMs) continue;
    ++count;
    longest_seconds = std::max(longest_seconds, stall.duration_seconds);
  }
  json["stalls_last_hour"] = {{"count", count}, {"longest_seconds", longest_seconds}};
  if (state.availability == Availability::kUp) return;
  const std::lock_guard lock(state.timeline->mutex);
  if (const TimelineEvent* event = state.timeline->timeline.ongoing()) {
    json["state_since_unix_ms"] = event->from_unix_ms;
  }
}

Json target_json(const TargetState& state, const Exposition& exposition) {
  Json json;
  identify(state, json);
  json["origin"] = name_of(state.origin);
  json["state"] = name_of(state.availability);
  if (!state.problem.empty()) json["problem"] = state.problem;
  if (state.poll) {
    json["polled_unix_ms"] = state.poll->unix_ms;
    describe_server(state.poll->info, json);
  }
  describe_recent_past(state, exposition.clock->unix_ms(), json);
  if (state.process) json["pid"] = state.process->pid();
  if (!state.why_no_process.empty()) json["why_no_process"] = state.why_no_process;
  put(json, "resident_bytes", state.status.resident_bytes);
  put(json, "page_table_bytes", state.status.page_table_bytes);
  put(json, "headroom_bytes", state.headroom.least());
  if (state.thp) {
    json["thp"]["verdict"] = state.thp->name();
    json["thp"]["meaning"] = state.thp->meaning;
  }
  const KernelFigures kernel = exposition.kernel_figures(state);
  describe_kernel(kernel, json);
  Severity worst = Severity::kOk;
  json["problems"] = Json::array();
  for (const Finding& finding : examine_target(state, kernel, exposition.clock->unix_ms())) {
    if (finding.severity > worst) json["worst_finding"] = finding_json(finding);
    worst = std::max(worst, finding.severity);
    if (finding.severity >= Severity::kWarning) json["problems"].push_back(finding.check);
  }
  json["severity"] = name_of(worst);
  if (state.activity) json["activity"] = activity_json(*state.activity);
  if (state.ongoing_stall) {
    const int64_t age_ms = exposition.clock->unix_ms() - state.ongoing_stall->started_unix_ms;
    json["ongoing_stall"] = *state.ongoing_stall;
    json["ongoing_stall"]["duration_seconds"] = static_cast<double>(age_ms) / 1e3;
  }
  if (state.storms.ongoing) json["ongoing_storm"] = *state.storms.ongoing;
  put(json, "running_save", state.running_save);
  Json& forecast = json["forecast"];
  forecast["based_on_saves"] = state.forecast.based_on_saves;
  put(forecast, "fork_seconds", state.forecast.fork_seconds);
  put(forecast, "extra_memory_bytes", state.forecast.extra_memory_bytes);
  put(forecast, "fits", state.forecast.fits);
  return json;
}

template <typename Record>
bool has_id(const Record& record, const std::string& id) {
  if constexpr (requires { record.id; }) return record.id == id;
  if constexpr (requires { record.started_unix_ms; }) {
    return std::to_string(record.started_unix_ms) == id;
  }
  return false;
}

// Printed a record at a time: a tree of all of them would take many times the memory.
template <typename Record, typename Convert>
void print_newest(const std::vector<Record>& records, const TargetState& state,
                  const ApiQuery& query, Convert convert, std::string& text) {
  for (size_t i = records.size() - std::min(query.limit, records.size()); i < records.size(); ++i) {
    if (!query.id.empty() && !has_id(records[i], query.id)) continue;
    Json json = convert(records[i]);
    identify(state, json);
    text += (text.ends_with('[') ? "" : ",") + json_text(json);
  }
}

// One that goes on comes last.
std::vector<StormRecord> storms_of(const TargetState& state) {
  std::vector<StormRecord> storms = *state.storms.ended;
  if (state.storms.ongoing) storms.push_back(*state.storms.ongoing);
  return storms;
}

}  // namespace

std::optional<std::string> api_answer(const Exposition& exposition, const std::string& path,
                                      const ApiQuery& query) {
  if (const auto extra = exposition.extra_api.find(path); extra != exposition.extra_api.end()) {
    return extra->second();
  }
  constexpr std::string_view kPrefix = "/api/v1/";
  if (!path.starts_with(kPrefix)) return std::nullopt;
  const std::string name = path.substr(kPrefix.size());
  if (name == "agent") return json_text(agent_json(exposition));

  std::vector<std::shared_ptr<const TargetState>> states;
  std::vector<Endpoint> endpoints;
  for (const auto& target : exposition.targets()) {
    auto state = target->state();
    if (query.target.empty() || query.target == state->name ||
        query.target == target->endpoint().name()) {
      states.push_back(std::move(state));
      if (name == "targets") endpoints.push_back(target->endpoint());
    }
  }
  if (states.empty() && !query.target.empty()) return std::nullopt;
  Json list = Json::array();
  if (name == "targets") {
    for (size_t i = 0; i < states.size(); ++i) {
      Json& json = list.emplace_back(target_json(*states[i], exposition));
      if (!endpoints[i].host.empty()) json["target_options"] = target_options(endpoints[i]);
    }
    return R"({"targets":)" + json_text(list) + "}";
  }
  if (name == "timeline" && !states.empty()) {
    const int64_t now_unix_ms = exposition.clock->unix_ms();
    const int64_t to_unix_ms = query.to_unix_ms.value_or(now_unix_ms);
    return timeline_json(*states.front(), query.from_unix_ms.value_or(to_unix_ms - kDefaultRangeMs),
                         to_unix_ms, now_unix_ms);
  }
  if (name == "findings") {
    list_findings(exposition.host_findings(Host::read(exposition.root)), "", list);
    for (const auto& state : states) {
      list_findings(
          examine_target(*state, exposition.kernel_figures(*state), exposition.clock->unix_ms()),
          state->name, list);
    }
    return R"({"findings":)" + json_text(list) + "}";
  }
  if (name != "saves" && name != "stalls" && name != "storms" && name != "history")
    return std::nullopt;
  std::string text = "{\"" + name + "\":[";
  const auto convert = [](const auto& record) { return Json(record); };
  for (const auto& state : states) {
    if (name == "saves") print_newest(*state->saves, *state, query, convert, text);
    if (name == "stalls") print_newest(*state->stalls, *state, query, convert, text);
    if (name == "storms") print_newest(storms_of(*state), *state, query, convert, text);
    if (name == "history") print_newest(*state->history, *state, query, activity_json, text);
  }
  return text + "]}";
}

}  // namespace cowbell::agent
