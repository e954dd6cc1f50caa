#pragma once

// What the probes have counted for one target. Every figure is cumulative since the target was
// added, across restarts of its process. One that no attached probe measures is empty.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cowbell::agent {

struct KernelHistogram {
  static constexpr size_t kBuckets = 25;

  // 1, 2.5 and 5 in each decade, from 1 us to 50 s. The last bucket has no bound.
  static constexpr uint64_t upper_bound_ns(size_t bucket) {
    uint64_t bound = std::array<uint64_t, 3>{1000, 2500, 5000}[bucket % 3];
    for (size_t decade = 0; decade < bucket / 3; ++decade) bound *= 10;
    return bound;
  }

  std::array<uint64_t, kBuckets> buckets{};  // Each holds only its own range.
  uint64_t sum_ns = 0;

  uint64_t count() const {
    uint64_t total = 0;
    for (uint64_t bucket : buckets) total += bucket;
    return total;
  }
};

enum class FileKind { kAof, kRdb, kOther };
inline constexpr std::array<std::string_view, 3> kFileKindNames = {"aof", "rdb", "other"};

// Write faults of the server's own threads that copied a page.
struct CowFigures {
  uint64_t faults = 0;
  uint64_t copied_bytes = 0;
};

struct CollapseFigures {
  uint64_t collapses = 0;                 // By khugepaged or by request, from any process.
  uint64_t copied_bytes_while_child = 0;  // What they copied while a child of the server lived.
};

struct SyncFigures {
  std::array<KernelHistogram, 3> duration;  // By FileKind. Children's syncs are included.
  uint64_t oldest_in_flight_ns = 0;         // 0 when every sync has returned.
};

enum class ThreadState { kRunning, kCpuWait, kBlocked, kStopped };

// The event loop of the command thread, which is the process's first thread.
struct LoopFigures {
  uint64_t turn_started_ns = 0;  // CLOCK_MONOTONIC; 0 while it waits for clients.
  ThreadState state = ThreadState::kRunning;
  bool has_waiters = false;
  uint64_t turns_ns = 0;  // The least that its finished turns can have taken, in all.
  bool has_io_threads = false;
};

struct KernelFigures {
  std::optional<KernelHistogram> fork_duration;
  std::optional<KernelHistogram> page_table_copy;
  std::optional<CowFigures> cow;
  std::optional<KernelHistogram> cow_fault_duration;
  std::optional<uint64_t> thp_splits;
  std::optional<CollapseFigures> thp_collapses;
  std::optional<SyncFigures> syncs;
  std::optional<LoopFigures> loop;  // Empty until the thread has been seen to wait for clients.
};

}  // namespace cowbell::agent
