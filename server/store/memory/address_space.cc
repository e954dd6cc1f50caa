#include "server/store/memory/address_space.h"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <optional>

#include "common/kernel.h"

namespace cowbell {
namespace {

constexpr int64_t kSmallestHeap = int64_t{16} << 20;
// For stacks, the first buffers, and the heap's own records.
constexpr int64_t kBesideTheHeap = int64_t{48} << 20;
constexpr size_t kSmallStack = size_t{1} << 20;

struct AddressLimit {
  int64_t limit;
  int64_t taken;

  int64_t left() const { return limit - taken - kBesideTheHeap; }
};

std::optional<AddressLimit> read_address_limit(size_t set_aside) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > INT64_MAX) return std::nullopt;
  const std::string status = read_file("/proc/self/status").value_or("");
  const int64_t mapped = number_after(status, "VmSize:").value_or(0) * 1024;
  return AddressLimit{static_cast<int64_t>(limit.rlim_cur),
                      mapped + static_cast<int64_t>(set_aside)};
}

}  // namespace

Status fit_into_address_space(size_t set_aside) {
  const std::optional<AddressLimit> space = read_address_limit(set_aside);
  if (!space) return {};
  if (space->left() < kSmallestHeap) {
    return fail(fmt::format("ulimit -v is {} kB, and an empty server needs {} kB",
                            space->limit / 1024,
                            (space->limit - space->left() + kSmallestHeap) / 1024));
  }
  // Each thread would otherwise reserve 64 MB for malloc, and 8 MB for its stack.
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kSmallStack);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  return {};
}

size_t default_heap_capacity(size_t set_aside) {
  const int64_t ample = std::max(4 * physical_memory_bytes(), int64_t{16} << 30);
  const std::optional<AddressLimit> space = read_address_limit(set_aside);
  return space ? std::clamp(space->left() / 5 * 4, kSmallestHeap, ample) : ample;
}

}  // namespace cowbell
