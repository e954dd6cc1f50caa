#pragma once

// The ways in which each probe can be attached.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cowbell::agent {

// In the order of loading: a probe comes after those that it needs.
enum class Probe : uint8_t {
  kProcesses,
  kStalls,
  kCpuWait,
  kFork,
  kPageTableCopy,
  kCow,
  kCowTime,
  kThpSplit,
  kThpCollapse,
  kSync,
  kChildSync,
  kReclaim,
  kCompaction,
};
inline constexpr std::array<std::string_view, 13> kProbeNames{
    "processes",   "stalls",   "cpu_wait",  "fork",         "page_table_copy",
    "cow",         "cow_time", "thp_split", "thp_collapse", "fsync",
    "child_fsync", "reclaim",  "compaction"};

enum class Mechanism : uint8_t { kFentry, kKprobe, kUprobe, kTracepoint, kPerfEvent, kScheduler };
inline constexpr std::array<std::string_view, 6> kMechanismNames{
    "fentry", "kprobe", "uprobe", "tracepoint", "perf_event", "scheduler"};

// When a group is attached. One that every process pays for must not be attached always.
enum class Occasion : uint8_t { kAlways, kWhileCopying, kWhileChildLives };

inline std::string_view name_of(Probe probe) { return kProbeNames[size_t(probe)]; }
inline std::string_view name_of(Mechanism how) { return kMechanismNames[size_t(how)]; }

// The programs of one object whose names begin with `prefix`. They attach or fail together.
struct ProgramGroup {
  std::string_view object;  // The ELF file's bytes.
  std::string_view prefix;
  Occasion occasion = Occasion::kAlways;
};

struct Recipe {
  Probe probe;
  Mechanism mechanism;
  ProgramGroup programs;  // Recipes may share a group, which is then attached once.
  // A probe that must be attached first and, if it matters, how.
  std::optional<Probe> needs;
  std::optional<Mechanism> needs_mechanism;
  bool x86_only = false;
};

// The preferred first.
std::vector<Recipe> recipes_for(Probe probe);

}  // namespace cowbell::agent
