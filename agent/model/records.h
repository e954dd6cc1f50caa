#pragma once

// What the agent remembers of each save and stall. A figure that was not measured is absent.

#include <array>
#include <cstdint>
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
  kUnknown,
};

inline constexpr std::array<std::string_view, 4> kSaveKindNames{"rdb", "aof", "sync", "unknown"};
inline constexpr std::array<std::string_view, 6> kSaveOutcomeNames{
    "ok", "failed", "killed", "abandoned", "unknown", "running"};
inline constexpr std::array<std::string_view, 9> kStallCauseNames{
    "fork",     "cow",    "disk",         "reclaim", "cpu_throttling",
    "eviction", "expiry", "slow_command", "unknown"};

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
  std::optional<int64_t> extra_memory_bytes;  // Peak of copies, growth and the child's tables.
  std::optional<double> changes_per_second;   // From a few seconds before the fork.
  std::vector<CopyPoint> copy_curve;

  std::optional<int64_t> copied_after_exit_bytes;
};

struct StallRecord {
  int64_t started_unix_ms = 0;
  double duration_seconds = 0;
  StallCause cause = StallCause::kUnknown;
  std::string evidence;
};

}  // namespace cowbell::agent
