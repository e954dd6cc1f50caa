#include "agent/sources/save_memory.h"

#include <utility>

#include "common/fork_memory.h"
#include "common/kernel.h"

namespace cowbell::agent {

std::optional<SaveMemory> SaveMemoryReader::read(const Process& parent, const Process& child,
                                                 const Clock& clock) {
  const int64_t start_us = clock.monotonic_us();
  if (std::exchange(child_, child.pid()) == child.pid() && start_us < next_reading_us_) return {};
  const ReadingCost cost;
  const std::string rollup = child.read("smaps_rollup").value_or("");
  const std::string of_parent = parent.read("status").value_or("");
  const std::string of_child = child.read("status").value_or("");
  next_reading_us_ = start_us + cost.pause_us();

  const std::optional<int64_t> held = held_bytes(of_parent);
  const std::optional<int64_t> unshared = unshared_bytes(of_child, rollup);
  if (!held || !unshared) return {};
  const auto bytes = [](const std::string& status, const char* name) {
    return number_after(status, name).value_or(0) * 1024;
  };
  return SaveMemory{.parent_bytes = *held,
                    .child_bytes = *unshared,
                    .inherited_bytes = bytes(of_child, "VmHWM:") - bytes(of_child, "VmRSS:") +
                                       held_bytes(of_child).value_or(0),
                    .rss_correction_bytes = *held - bytes(of_parent, "VmRSS:")};
}

}  // namespace cowbell::agent
