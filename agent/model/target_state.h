#pragma once

// All that the agent knows of one target at one moment. Once published, a state never changes.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/metric_sink.h"
#include "agent/model/records.h"
#include "agent/model/storm_record.h"
#include "agent/model/thp_verdict.h"
#include "agent/sources/connection.h"
#include "agent/sources/cpu_meter.h"
#include "agent/sources/host.h"
#include "agent/sources/info.h"
#include "agent/sources/kernel/events.h"
#include "agent/sources/process.h"
#include "common/cgroup.h"

namespace cowbell::agent {

// kNoAccess: it runs, but will not or cannot tell the agent its INFO.
enum class Availability : uint8_t { kUp, kLoading, kStalled, kDown, kNoAccess };
inline constexpr std::array<std::string_view, 5> kAvailabilityNames{"up", "loading", "stalled",
                                                                    "down", "no_access"};
inline std::string_view name_of(Availability state) { return kAvailabilityNames[size_t(state)]; }

// How the agent came to watch a server. A scraped one was asked for through /scrape.
enum class Origin : uint8_t { kConfigured, kDiscovered, kScraped };
inline constexpr std::array<std::string_view, 3> kOriginNames{"configured", "discovered",
                                                              "scraped"};
inline std::string_view name_of(Origin origin) { return kOriginNames[size_t(origin)]; }

// What to watch. All but the name and the origin may change while it is watched.
struct TargetSpec {
  std::string name;
  std::vector<Endpoint> endpoints;  // Tried in order. None if the server is out of reach.
  Labels labels;
  Origin origin = Origin::kConfigured;
  bool tunable = true;
  std::shared_ptr<const Process> process;  // Null: whichever owns the socket.
};

struct SlowCommand {
  int64_t id = 0;
  int64_t unix_seconds = 0;
  int64_t duration_us = 0;
  std::string name;  // Empty if it was renamed. Arguments are never kept: they may be secret.
};

struct LatencySpike {
  std::string event;
  int64_t unix_seconds = 0;
  int64_t duration_ms = 0;
};

// What a Sentinel knows of one primary.
struct MonitoredPrimary {
  std::string name;
  std::string address;
  // The others that are neither subjectively nor objectively down.
  std::optional<int> ok_sentinels;
  std::optional<int> ok_replicas;
  std::optional<bool> has_quorum;
  std::string quorum_reply;
};

// One round of answers from the server. What it refused to tell is empty.
struct ServerPoll {
  int64_t asked_us = 0;  // The answers reflect all that happened before this.
  int64_t monotonic_us = 0;
  int64_t unix_ms = 0;
  Info info;
  int64_t own_commands = 0;  // The agent's, on this connection, that `info` has counted.
  std::shared_ptr<const ServerConfig> config = std::make_shared<ServerConfig>();
  std::optional<int64_t> slowlog_length;
  std::vector<SlowCommand> slow_commands;  // The newest first.
  std::vector<LatencySpike> latency_spikes;
  Info cluster;  // CLUSTER INFO.
  std::vector<MonitoredPrimary> monitored;
};

struct Headroom {
  std::optional<int64_t> least() const {
    if (!cgroup) return host_bytes;
    return std::min(cgroup->headroom_bytes, host_bytes.value_or(INT64_MAX));
  }

  std::optional<int64_t> host_bytes;
  std::optional<CgroupMemory> cgroup;
};

struct Forecast {
  std::optional<double> fork_seconds;
  std::optional<int64_t> extra_memory_bytes;
  std::optional<bool> fits;
  int based_on_saves = 0;
};

struct SyncLoop {
  int full_syncs = 0;
  double within_seconds = 0;
  double stream_bytes_per_second = 0;
  int64_t proposed_backlog_bytes = 0;
  int64_t proposed_buffer_bytes = 0;
};

// What the server did between two polls, per second.
struct Activity {
  int64_t unix_ms = 0;
  float commands = 0;  // Without the agent's own.
  float evictions = 0;
  float expiries = 0;
  float changes = 0;
  float hits = 0;
  float misses = 0;
  float rejected_connections = 0;
  float oom_errors = 0;
};

// Since the agent started.
struct Totals {
  int64_t restarts = 0;
  std::array<std::array<int64_t, kSaveOutcomeNames.size()>, kSaveKindNames.size()> saves{};
  int64_t cancelled_saves = 0;  // Those of the killed that the server itself ended.
  std::array<int64_t, kStallCauseNames.size()> stalls{};
  std::array<double, kStallCauseNames.size()> stall_seconds{};
  std::optional<StallSplit> stall_split;
};

struct SharedTimeline;

inline constexpr const char* kNotTriedYet = "not tried yet";

struct TargetState {
  std::string name;
  Labels labels;
  Origin origin = Origin::kConfigured;
  bool tunable = true;
  bool has_credentials = false;
  Availability availability = Availability::kDown;
  int64_t stalled_for_us = 0;              // Meaningful while it is stalled and still has a poll.
  std::string problem;                     // Why it is not up.
  std::shared_ptr<const ServerPoll> poll;  // The latest; null while the server is down.

  // Null unless a process on this host owns the target's socket. The next six depend on it.
  std::shared_ptr<const Process> process;
  std::string why_no_process;
  ProcessStatus status;
  Headroom headroom;
  std::optional<int64_t> throttled_us;
  std::optional<CpuUse> cpu;
  std::optional<ThpVerdict> thp;
  std::shared_ptr<const Host> host;  // Never null.
  // Where the probes count for it. Kept while the server is down, since the counters go on.
  std::optional<TargetId> probe_target;

  std::optional<OngoingStall> ongoing_stall;
  std::optional<SaveRecord> running_save;
  std::optional<int64_t> open_save_unix_ms;        // The start of one that has no record yet.
  std::optional<double> save_no_progress_seconds;  // Nothing if the child cannot be watched.
  // The oldest first. Never null.
  std::shared_ptr<const std::vector<SaveRecord>> saves;
  std::shared_ptr<const std::vector<StallRecord>> stalls;
  std::shared_ptr<const std::vector<Activity>> history;
  Storms storms;
  std::shared_ptr<const SharedTimeline> timeline;  // It alone goes on changing.
  std::optional<Activity> activity;
  Forecast forecast;
  std::optional<SyncLoop> sync_loop;
  Totals totals;
};

// Whether the operator named this server, by its address or in a rule with credentials.
inline bool expects_access(const TargetState& state) {
  return state.origin != Origin::kDiscovered || state.has_credentials;
}

// A target, as the outputs and the tuner see it. Safe to use from any thread, and never waits.
class Target {
 public:
  virtual ~Target() = default;
  // The one that last worked, or else the first.
  virtual Endpoint endpoint() const = 0;
  virtual std::shared_ptr<const TargetState> state() const = 0;
};

// Targets come and go. One that has gone stays valid, with its last state, while it is held.
using Targets = std::vector<std::shared_ptr<const Target>>;

}  // namespace cowbell::agent
