#pragma once

// Single things that happened to a target. Times are CLOCK_MONOTONIC, and pids are as the agent
// sees them.

#include <cstdint>
#include <optional>
#include <variant>

#include "agent/sources/kernel/figures.h"
#include "agent/sources/kernel/stall_event.h"

namespace cowbell::agent {

using TargetId = uint32_t;

// The target's cumulative figures at an event, so that a save's share of them is exact however
// short the save was.
struct CopyTotals {
  uint64_t cow_faults = 0;
  uint64_t cow_copied_bytes = 0;
  uint64_t cow_fault_ns = 0;
  uint64_t collapse_copied_bytes = 0;
  uint64_t thp_splits = 0;
  uint64_t syncs = 0;
  uint64_t sync_ns = 0;
};

struct ForkEvent {
  int child_pid = 0;  // 0 if the fork failed.
  int error = 0;      // errno, if it did.
  bool on_command_thread = false;
  uint64_t duration_ns = 0;
  // These three do not overlap: the copy is net of the other two, and reclaim (with compaction)
  // is net of time off the CPU.
  std::optional<uint64_t> page_table_copy_ns;
  std::optional<uint64_t> reclaim_ns;
  std::optional<uint64_t> off_cpu_ns;
  uint64_t page_table_bytes = 0;  // The parent's.
  CopyTotals totals;
};

// May come before the ForkEvent of a child that ended at once.
struct ChildExitEvent {
  int child_pid = 0;
  int wait_status = 0;  // For WIFSIGNALED and its kin.
  uint64_t lifetime_ns = 0;
  CopyTotals totals;
  // The child was gone before the probes that are attached for a save were in place.
  bool copies_unseen = false;
  bool syncs_unseen = false;
};

// The command thread has run for a while with no client waiting. It may be stuck, or be working in
// short slices; the heartbeat that this wakes the watcher to send shows which.
struct QuietTurnEvent {};

struct KernelEvent {
  TargetId target = 0;
  uint64_t ended_ns = 0;
  std::variant<ForkEvent, ChildExitEvent, QuietTurnEvent, StallEvent> detail;
};

}  // namespace cowbell::agent
