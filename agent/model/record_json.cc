#include "agent/model/record_json.h"

#include <algorithm>

#include "agent/model/stall_advice.h"
#include "agent/sources/split.h"

namespace cowbell::agent {
namespace {

template <typename Save, typename Visitor>
void visit_figures(Save& save, Visitor visit) {
  visit("fork_seconds", save.fork_seconds);
  visit("fork_page_table_seconds", save.fork_page_table_seconds);
  visit("fork_reclaim_seconds", save.fork_reclaim_seconds);
  visit("fork_off_cpu_seconds", save.fork_off_cpu_seconds);
  visit("fork_throttled_seconds", save.fork_throttled_seconds);
  visit("page_table_bytes", save.page_table_bytes);
  visit("dataset_bytes", save.dataset_bytes);
  visit("cow_faults", save.cow_faults);
  visit("copied_bytes", save.copied_bytes);
  visit("fault_seconds", save.fault_seconds);
  visit("thp_splits", save.thp_splits);
  visit("amplification", save.amplification);
  visit("syncs", save.syncs);
  visit("sync_seconds", save.sync_seconds);
  visit("extra_memory_bytes", save.extra_memory_bytes);
  visit("changes_per_second", save.changes_per_second);
  visit("copied_after_exit_bytes", save.copied_after_exit_bytes);
}

template <typename Stall, typename Visitor>
void visit_texts(Stall& stall, Visitor visit) {
  visit("id", stall.id);
  visit("command", stall.command);
  visit("work", stall.work);
  visit("io_thread", stall.io_thread);
  visit("pattern", stall.pattern);
  visit("coincides", stall.coincides);
}

StallStack stack_from(const Json& json) {
  const auto* part = std::ranges::find(kStallPartNames, json.at("part").get<std::string>());
  StallStack stack{
      part == kStallPartNames.end() ? StallPart::kUser : StallPart(part - kStallPartNames.begin()),
      json.at("seconds").get<double>()};
  for (const Json& frame : json.at("frames")) {
    stack.frames += (stack.frames.empty() ? "" : ";") + frame.get<std::string>();
  }
  return stack;
}

template <typename Enum, size_t kCount>
Enum named(const std::array<std::string_view, kCount>& names, const Json& name) {
  const auto found = std::find(names.begin(), names.end(), name.get<std::string>());
  return found == names.end() ? Enum::kUnknown : static_cast<Enum>(found - names.begin());
}

}  // namespace

void to_json(Json& json, const SaveRecord& save) {
  json["started_unix_ms"] = save.started_unix_ms;
  json["kind"] = name_of(save.kind);
  json["outcome"] = name_of(save.outcome);
  json["detail"] = save.detail;
  json["probed"] = save.probed;
  json["duration_seconds"] = save.duration_seconds;
  visit_figures(save, [&](const char* key, const auto& figure) { put(json, key, figure); });
  Json& curve = json["copy_curve"] = Json::array();
  for (const CopyPoint& point : save.copy_curve) curve.push_back({point.seconds, point.bytes});
}

void from_json(const Json& json, SaveRecord& save) {
  json.at("started_unix_ms").get_to(save.started_unix_ms);
  save.kind = named<SaveKind>(kSaveKindNames, json.at("kind"));
  save.outcome = named<SaveOutcome>(kSaveOutcomeNames, json.at("outcome"));
  json.at("detail").get_to(save.detail);
  json.at("probed").get_to(save.probed);
  json.at("duration_seconds").get_to(save.duration_seconds);
  visit_figures(save, [&]<typename Value>(const char* key, std::optional<Value>& figure) {
    if (json.contains(key)) figure = json[key].get<Value>();
  });
  for (const Json& point : json.at("copy_curve")) {
    save.copy_curve.push_back({point.at(0).get<double>(), point.at(1).get<int64_t>()});
  }
}

void to_json(Json& json, const StallRecord& stall) {
  json["started_unix_ms"] = stall.started_unix_ms;
  json["duration_seconds"] = stall.duration_seconds;
  json["cause"] = name_of(stall.cause);
  json["evidence"] = stall.evidence;
  json["advice"] = advice_for(stall);
  visit_texts(stall, [&](const char* key, const std::string& text) {
    if (!text.empty()) json[key] = text;
  });
  for (size_t part = 0; stall.split && part < kStallPartNames.size(); ++part) {
    json["split_seconds"][std::string(kStallPartNames[part])] = (*stall.split)[part];
  }
  if (!stall.stacks) return;
  for (const StallStack& stack : *stall.stacks) {
    json["stacks"].push_back({{"part", kStallPartNames[size_t(stack.part)]},
                              {"seconds", stack.seconds},
                              {"frames", split_at(stack.frames, ";")}});
  }
}

void to_json(Json& json, const OngoingStall& stall) {
  json = {{"id", stall.id}, {"started_unix_ms", stall.started_unix_ms}, {"state", stall.state}};
}

void from_json(const Json& json, StallRecord& stall) {
  json.at("started_unix_ms").get_to(stall.started_unix_ms);
  json.at("duration_seconds").get_to(stall.duration_seconds);
  stall.cause = named<StallCause>(kStallCauseNames, json.at("cause"));
  json.at("evidence").get_to(stall.evidence);
  visit_texts(stall, [&](const char* key, std::string& text) { text = json.value(key, ""); });
  if (json.contains("split_seconds")) {
    StallSplit& split = stall.split.emplace();
    for (size_t part = 0; part < split.size(); ++part) {
      json["split_seconds"].at(std::string(kStallPartNames[part])).get_to(split[part]);
    }
  }
  if (!json.contains("stacks")) return;
  std::vector<StallStack> stacks;
  for (const Json& stack : json["stacks"]) stacks.push_back(stack_from(stack));
  stall.stacks = std::make_shared<std::vector<StallStack>>(std::move(stacks));
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace cowbell::agent
