#include "agent/outputs/timeline_json.h"

#include "agent/model/record_json.h"
#include "agent/model/timeline.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kSamplesPerAnswer = 300;

Json sums_json(const TimelineSample& sample) {
  return {{"commands", sample.commands},
          {"evicted_keys", sample.evictions},
          {"expired_keys", sample.expiries},
          {"hits", sample.hits},
          {"misses", sample.misses},
          {"timed_commands", sample.timed_commands},
          {"command_seconds", static_cast<double>(sample.command_us) / 1e6}};
}

Json sample_json(const TimelineSample& sample) {
  Json json = sums_json(sample);
  json["from_unix_ms"] = sample.from_unix_ms;
  json["to_unix_ms"] = sample.to_unix_ms;
  json["silent"] = sample.silent;
  if (sample.slowest_reply_us > 0) {
    json["slowest_reply_seconds"] = static_cast<double>(sample.slowest_reply_us) / 1e6;
  }
  if (sample.used_memory_bytes > 0) json["used_memory_bytes"] = sample.used_memory_bytes;
  if (sample.maxmemory_bytes > 0) json["maxmemory_bytes"] = sample.maxmemory_bytes;
  return json;
}

Json summary_json(const SaveRecord& save) {
  Json json{{"id", std::to_string(save.started_unix_ms)},
            {"kind", name_of(save.kind)},
            {"outcome", name_of(save.outcome)},
            {"detail", save.detail}};
  put(json, "fork_seconds", save.fork_seconds);
  put(json, "extra_memory_bytes", save.extra_memory_bytes);
  return json;
}

Json summary_json(const StallRecord& stall) {
  return {{"id", stall.id}, {"cause", name_of(stall.cause)}, {"evidence", stall.evidence}};
}

Json summary_json(const StormRecord& storm) {
  return {{"id", storm.id},
          {"cause", name_of(storm.cause)},
          {"evidence", storm.evidence},
          {"evicted_keys", storm.evicted_keys},
          {"ongoing", storm.ongoing}};
}

}  // namespace

std::string timeline_json(const TargetState& state, int64_t from_unix_ms, int64_t to_unix_ms,
                          int64_t now_unix_ms) {
  Json json{{"target", state.name}, {"from_unix_ms", from_unix_ms}, {"to_unix_ms", to_unix_ms}};
  for (const char* list : {"samples", "events", "saves", "stalls", "storms"}) {
    json[list] = Json::array();
  }
  std::unique_lock lock(state.timeline->mutex);
  const std::vector<TimelineSample> samples =
      state.timeline->timeline.samples_between(from_unix_ms, to_unix_ms, kSamplesPerAnswer);
  const std::vector<TimelineEvent> events = state.timeline->timeline.events();
  lock.unlock();

  TimelineSample totals;
  for (const TimelineSample& sample : samples) {
    json["samples"].push_back(sample_json(sample));
    totals.absorb(sample);
  }
  json["totals"] = sums_json(totals);
  for (const TimelineEvent& event : events) {
    const int64_t ended_unix_ms = event.ongoing ? now_unix_ms : event.to_unix_ms;
    if (ended_unix_ms < from_unix_ms || event.from_unix_ms > to_unix_ms) continue;
    json["events"].push_back({{"kind", kEventKindNames[size_t(event.kind)]},
                              {"from_unix_ms", event.from_unix_ms},
                              {"to_unix_ms", ended_unix_ms},
                              {"ongoing", event.ongoing},
                              {"detail", event.detail}});
  }

  const auto list = [&](const char* name, const auto& record) {
    const double before_range_ms = static_cast<double>(from_unix_ms - record.started_unix_ms);
    if (record.started_unix_ms > to_unix_ms || record.duration_seconds * 1e3 < before_range_ms) {
      return;
    }
    Json& summary = json[name].emplace_back(summary_json(record));
    summary["started_unix_ms"] = record.started_unix_ms;
    summary["duration_seconds"] = record.duration_seconds;
  };
  for (const SaveRecord& save : *state.saves) list("saves", save);
  if (state.running_save) list("saves", *state.running_save);
  for (const StallRecord& stall : *state.stalls) list("stalls", stall);
  for (const StormRecord& storm : *state.storms.ended) list("storms", storm);
  if (state.storms.ongoing) list("storms", *state.storms.ongoing);
  return json_text(json);
}

}  // namespace cowbell::agent
