#include "agent/model/storm_record.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/model/record_json.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

template <typename Value>
void take_if_present(const Json& object, const char* key, std::optional<Value>& value) {
  if (object.contains(key)) value = object[key].get<Value>();
}

}  // namespace

std::string advice_for(const StormRecord& storm) {
  const std::string room = size_text(double(storm.evicted_bytes));
  switch (storm.cause) {
    case StormCause::kWriteBurst:
      return fmt::format(
          "Slow that writer down, or give it a cache of its own. {} more would have "
          "held the burst.{}",
          room,
          storm.miss_curve && !storm.policy.ends_with("adaptive")
              ? " An adaptive maxmemory-policy evicts unread keys first."
              : "");
    case StormCause::kHugeValue:
      return fmt::format(
          "Split the value or keep it elsewhere; `cowbell keys` names it. {} more "
          "would have held it.",
          room);
    case StormCause::kClientBuffers:
      return "Set maxmemory-clients, so that a client that falls behind is closed before keys go.";
    case StormCause::kReplicaBuffers:
      return fmt::format(
          "The backlog counts against maxmemory. Lower repl-backlog-size, or add {}.", room);
    case StormCause::kLoweredLimit:
      return "If the change was not meant, set maxmemory back. Otherwise lower it in small steps.";
    case StormCause::kKeysWithoutTtl:
      return "Give those keys a TTL, or choose an allkeys policy. Writes fail once no key with a "
             "TTL is left.";
    case StormCause::kGrowth:
      return "If the hit ratio has fallen, raise maxmemory; `cowbell doctor` says what that gains "
             "on a Cowbell server.";
    case StormCause::kUnknown: break;
  }
  return "See `cowbell keys` and INFO memory for what holds the memory.";
}

void to_json(Json& json, const MissCurve& curve) {
  for (const MissCurve::Point& point : curve.points) {
    json["points"].push_back(
        {{"scale", point.scale}, {"bytes", point.bytes}, {"miss_ratio", point.miss_ratio}});
  }
  put(json, "adaptive_miss_ratio", curve.adaptive_miss_ratio);
  json["reads"] = curve.reads;
}

void to_json(Json& json, const StormRecord& storm) {
  json = {{"id", storm.id},
          {"started_unix_ms", storm.started_unix_ms},
          {"duration_seconds", storm.duration_seconds},
          {"ongoing", storm.ongoing},
          {"cause", name_of(storm.cause)},
          {"evidence", storm.evidence},
          {"advice", advice_for(storm)},
          {"policy", storm.policy},
          {"maxmemory_bytes", storm.maxmemory_bytes},
          {"keys_before", storm.keys_before},
          {"evicted_keys", storm.evicted_keys},
          {"evicted_bytes", storm.evicted_bytes},
          {"estimated", storm.estimated}};
  put(json, "victim_mean_idle_seconds", storm.victim_mean_idle_seconds);
  put(json, "hit_ratio_before", storm.hit_ratio_before);
  put(json, "hit_ratio_during", storm.hit_ratio_during);
  put(json, "miss_curve", storm.miss_curve);
  for (const IdleBucket& bucket : storm.victim_idle) {
    Json& row = json["victim_idle"].emplace_back(Json{{"keys", bucket.keys}});
    put(row, "up_to_seconds", bucket.up_to_seconds);
  }
  for (const char* list : {"clients", "commands", "grown_prefixes", "evicted_prefixes"}) {
    json[list] = Json::array();
  }
  for (const StormClient& client : storm.clients) {
    Json& row = json["clients"].emplace_back(
        Json{{"address", client.address}, {"name", client.name}, {"command", client.command}});
    put(row, "written_bytes", client.written_bytes);
    put(row, "buffer_bytes", client.buffer_bytes);
  }
  for (const auto& [command, calls] : storm.commands) {
    json["commands"].push_back({{"command", command}, {"calls", calls}});
  }
  for (const auto& [prefix, bytes] : storm.grown_prefixes) {
    json["grown_prefixes"].push_back({{"prefix", prefix}, {"bytes", bytes}});
  }
  for (const auto& [prefix, bytes] : storm.evicted_prefixes) {
    json["evicted_prefixes"].push_back({{"prefix", prefix}, {"bytes", bytes}});
  }
}

void from_json(const Json& json, StormRecord& storm) {
  storm = {.id = json.at("id"),
           .started_unix_ms = json.at("started_unix_ms"),
           .duration_seconds = json.at("duration_seconds"),
           .ongoing = json.at("ongoing"),
           .evidence = json.at("evidence"),
           .policy = json.at("policy"),
           .maxmemory_bytes = json.at("maxmemory_bytes"),
           .keys_before = json.at("keys_before"),
           .evicted_keys = json.at("evicted_keys"),
           .evicted_bytes = json.at("evicted_bytes"),
           .estimated = json.at("estimated")};
  const auto* cause = std::ranges::find(kStormCauseNames, json.at("cause").get<std::string>());
  if (cause != kStormCauseNames.end()) storm.cause = StormCause(cause - kStormCauseNames.begin());
  take_if_present(json, "victim_mean_idle_seconds", storm.victim_mean_idle_seconds);
  take_if_present(json, "hit_ratio_before", storm.hit_ratio_before);
  take_if_present(json, "hit_ratio_during", storm.hit_ratio_during);
  for (const Json& row : json.value("victim_idle", Json::array())) {
    storm.victim_idle.push_back({.keys = row.at("keys")});
    take_if_present(row, "up_to_seconds", storm.victim_idle.back().up_to_seconds);
  }
  for (const Json& row : json.at("clients")) {
    storm.clients.push_back({row.at("address"), row.at("name"), row.at("command")});
    take_if_present(row, "written_bytes", storm.clients.back().written_bytes);
    take_if_present(row, "buffer_bytes", storm.clients.back().buffer_bytes);
  }
  for (const Json& row : json.at("commands")) {
    storm.commands.push_back({row.at("command"), row.at("calls")});
  }
  for (const Json& row : json.at("grown_prefixes")) {
    storm.grown_prefixes.push_back({row.at("prefix"), row.at("bytes")});
  }
  for (const Json& row : json.at("evicted_prefixes")) {
    storm.evicted_prefixes.push_back({row.at("prefix"), row.at("bytes")});
  }
  if (!json.contains("miss_curve")) return;
  const Json& stored = json["miss_curve"];
  MissCurve curve{.reads = stored.at("reads")};
  take_if_present(stored, "adaptive_miss_ratio", curve.adaptive_miss_ratio);
  for (size_t index = 0; index < curve.points.size(); ++index) {
    const Json& point = stored.at("points").at(index);
    curve.points[index] = {point.at("scale"), point.at("bytes"), point.at("miss_ratio")};
  }
  storm.miss_curve = curve;
}

}  // namespace cowbell::agent
