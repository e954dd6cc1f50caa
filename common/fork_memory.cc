#include "common/fork_memory.h"

#include <algorithm>
#include <ctime>

#include "common/kernel.h"

namespace cowbell {
namespace {

int64_t own_thread_cpu_us() {
  timespec spent{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return spent.tv_sec * 1'000'000 + spent.tv_nsec / 1000;
}

}  // namespace

std::optional<int64_t> held_bytes(std::string_view status) {
  const std::optional<int64_t> anonymous = number_after(status, "RssAnon:");
  if (!anonymous) return std::nullopt;
  return 1024 * (*anonymous + number_after(status, "VmSwap:").value_or(0) +
                 number_after(status, "VmPTE:").value_or(0));
}

std::optional<int64_t> unshared_bytes(std::string_view status, std::string_view smaps_rollup) {
  const std::optional<int64_t> pages = number_after(smaps_rollup, "Private_Dirty:");
  const std::optional<int64_t> tables = number_after(status, "VmPTE:");
  return pages && tables ? std::optional(1024 * (*pages + *tables)) : std::nullopt;
}

ReadingCost::ReadingCost() : began_us_(own_thread_cpu_us()) {}

int64_t ReadingCost::pause_us() const {
  constexpr int64_t kShortestUs = 20'000;
  // So that readings take at most a fiftieth of a core.
  return std::max(kShortestUs, 50 * (own_thread_cpu_us() - began_us_));
}

}  // namespace cowbell
