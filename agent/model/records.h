#pragma once

// What the agent remembers of each save and stall. A figure that was not measured is absent.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell::agent {

enum class SaveKind : uint8_t { kRdb, kAof, kSync, kUnknown };
enum class SaveOutcome : uint8_t { kOk, kFailed, kKilled, kAbandoned, kUnknown, kRunning };
enum class StallCause : uint8_t {
  kFork,
  kCow,
  kDisk,
  kReclaim,
  kCpuThrottling,
  kEviction,
  kExpiry,
  kSlowCommand,
  kCpuWait,
  kSteal,
  kSwap,
  kStopped,
  kBlocked,
  kPaused,
  kBusy,
  kNetwork,
  kUnknown,
};

inline constexpr std::array<std::string_view, 4> kSaveKindNames{"rdb", "aof", "sync", "unknown"};
inline constexpr std::array<std::string_view, 6> kSaveOutcomeNames{
    "ok", "failed", "killed", "abandoned", "unknown", "running"};
inline constexpr std::array<std::string_view, 17> kStallCauseNames{
    "fork",    "cow",          "disk",     "reclaim", "cpu_throttling", "eviction",
    "expiry",  "slow_command", "cpu_wait", "steal",   "swap",           "stopped",
    "blocked", "paused",       "busy",     "network", "unknown"};

// Where a stall's time went. kServing is for a reply that was late while the loop was turning.
enum class StallPart : uint8_t { kUser, kKernel, kCpuWait, kBlocked, kStopped, kSteal, kServing };
inline constexpr std::array<std::string_view, 7> kStallPartNames{
    "user", "kernel", "cpu_wait", "blocked", "stopped", "steal", "serving"};
using StallSplit = std::array<double, kStallPartNames.size()>;  // Seconds, by StallPart.

inline std::string_view name_of(SaveKind kind) { return kSaveKindNames[size_t(kind)]; }
inline std::string_view name_of(SaveOutcome outcome) { return kSaveOutcomeNames[size_t(outcome)]; }
inline std::string_view name_of(StallCause cause) { return kStallCauseNames[size_t(cause)]; }

struct CopyPoint {
  double seconds = 0;  // Since the fork.
  int64_t bytes = 0;
};

struct SaveRecord {
  int64_t started_unix_ms = 0;
  SaveKind kind = SaveKind::kUnknown;
  SaveOutcome outcome = SaveOutcome::kRunning;
  std::string detail;   // More about the outcome, such as the signal.
  bool probed = false;  // False: the figures are the server's own, from INFO.
  double duration_seconds = 0;

  std::optional<double> fork_seconds;
  // Parts of the fork, which do not overlap.
  std::optional<double> fork_page_table_seconds;
  std::optional<double> fork_reclaim_seconds;
  std::optional<double> fork_off_cpu_seconds;
  // Part of the fork's off-CPU time.
  std::optional<double> fork_throttled_seconds;

  // As the save began.
  std::optional<int64_t> page_table_bytes;
  std::optional<int64_t> dataset_bytes;  // The server's used_memory.

  // While the child lived.
  std::optional<int64_t> cow_faults;
  std::optional<int64_t> copied_bytes;  // By faults and collapses.
  std::optional<double> fault_seconds;
  std::optional<int64_t> thp_splits;
  std::optional<double> amplification;
  std::optional<int64_t> syncs;
  std::optional<double> sync_seconds;
  std::optional<int64_t> extra_memory_bytes;  // At its peak; see common/fork_memory.h.
  std::optional<double> changes_per_second;   // From a few seconds before the fork.
  std::vector<CopyPoint> copy_curve;

  std::optional<int64_t> copied_after_exit_bytes;
};

struct StallStack {
  StallPart part = StallPart::kUser;
  double seconds = 0;
  std::string frames;  // As "main;outer;inner". The kernel's end in "_[k]".
};

struct StallRecord {
  int64_t started_unix_ms = 0;
  double duration_seconds = 0;
  StallCause cause = StallCause::kUnknown;
  std::string evidence;
  std::string id;

  // Each is empty if it is not known, or does not apply.
  std::string command;    // Its name alone.
  std::string work;       // Such as "script" or "rehashing".
  std::string io_thread;  // The thread's name, if it is not the command thread.
  std::string pattern;    // Such as "every 60 s, with each save".
  std::string coincides;  // With another server's save.
  std::optional<StallSplit> split;
  std::shared_ptr<const std::vector<StallStack>> stacks;  // The heaviest first.
};

// A stall that has not ended. Its record will have the same id.
struct OngoingStall {
  bool operator==(const OngoingStall&) const = default;

  std::string id;
  int64_t started_unix_ms = 0;
  std::string state;  // "running", "cpu_wait", "blocked", "stopped" or "no_reply".
};

// Twelve hexadecimal digits.
std::string record_id(std::string_view target, int64_t started_unix_ms);

}  // namespace cowbell::agent
