#pragma once

// What the agent remembers of an eviction storm. It holds no key, only prefixes. A figure that
// could not be had is absent.

#include <array>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/miss_curve.h"

namespace cowbell::agent {

enum class StormCause : uint8_t {
  kWriteBurst,
  kHugeValue,
  kClientBuffers,
  kReplicaBuffers,
  kLoweredLimit,
  kKeysWithoutTtl,
  kGrowth,
  kUnknown,
};
inline constexpr std::array<std::string_view, 8> kStormCauseNames{
    "write_burst",   "huge_value",       "client_buffers", "replica_buffers",
    "lowered_limit", "keys_without_ttl", "growth",         "unknown"};
inline std::string_view name_of(StormCause cause) { return kStormCauseNames[size_t(cause)]; }

struct StormClient {
  std::string address;  // "host:*" stands for several connections.
  std::string name;
  std::string command;
  std::optional<int64_t> written_bytes;
  std::optional<int64_t> buffer_bytes;
};

struct PrefixBytes {
  std::string prefix;
  int64_t bytes = 0;
};

struct CommandCalls {
  std::string command;
  int64_t calls = 0;
};

// The victims that had been unused for at most this long, and longer than in the bucket before.
struct IdleBucket {
  std::optional<double> up_to_seconds;
  int64_t keys = 0;
};

struct StormRecord {
  std::string id;
  int64_t started_unix_ms = 0;
  double duration_seconds = 0;
  bool ongoing = false;
  StormCause cause = StormCause::kUnknown;
  std::string evidence;
  std::string policy;
  int64_t maxmemory_bytes = 0;
  int64_t keys_before = 0;
  int64_t evicted_keys = 0;
  int64_t evicted_bytes = 0;
  std::optional<double> victim_mean_idle_seconds;
  std::vector<IdleBucket> victim_idle;
  std::optional<double> hit_ratio_before;
  std::optional<double> hit_ratio_during;
  // The largest first.
  std::vector<StormClient> clients;
  std::vector<CommandCalls> commands;
  std::vector<PrefixBytes> grown_prefixes;
  std::vector<PrefixBytes> evicted_prefixes;
  std::optional<MissCurve> miss_curve;
  std::vector<std::string> estimated;  // The names of the fields that are estimates.
};

// A target's storms.
struct Storms {
  // The oldest first. Never null.
  std::shared_ptr<const std::vector<StormRecord>> ended =
      std::make_shared<std::vector<StormRecord>>();
  std::shared_ptr<const StormRecord> ongoing;
  // Of those that ended since the agent started, by cause.
  std::array<int64_t, kStormCauseNames.size()> counts{};
  std::array<int64_t, kStormCauseNames.size()> evicted_keys{};
};

// What to do about it.
std::string advice_for(const StormRecord& storm);

void to_json(nlohmann::json& json, const MissCurve& curve);
void to_json(nlohmann::json& json, const StormRecord& storm);
// Throws if a key is missing or has the wrong type.
void from_json(const nlohmann::json& json, StormRecord& storm);

}  // namespace cowbell::agent
