#pragma once

// What a forked child adds to the memory that the kernel charges.
//
// Counting copy-on-write faults is not enough. A parent that frees a page and takes a fresh one
// copies nothing, and may not even grow, yet the child still holds the old page. So the figure is
// all that the parent holds, and all that only the child holds, less what the parent held at the
// fork.

#include <cstdint>
#include <optional>
#include <string_view>

namespace cowbell {

// Anonymous memory in RAM or swap, and page tables. From /proc/PID/status.
std::optional<int64_t> held_bytes(std::string_view status);
// The same, for what a process shares with no other. From its status and its smaps_rollup.
std::optional<int64_t> unshared_bytes(std::string_view status, std::string_view smaps_rollup);

// Reading smaps_rollup walks the page tables. Make one of these just before.
class ReadingCost {
 public:
  ReadingCost();
  // How long to wait until the next reading. It goes by CPU time, or a reader that was merely
  // preempted would miss the rest of a save.
  int64_t pause_us() const;

 private:
  int64_t began_us_;
};

}  // namespace cowbell
