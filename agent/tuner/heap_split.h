#pragma once

// Puts a heap back on base pages. Before Linux 6.15, huge pages that nobody rebuilds after a save
// go on being copied, and stay allocated beside their copies, which RSS does not show. So wherever
// collapsing ends on such a kernel, this follows.

#include <functional>

#include "agent/tuner/heap_pages.h"
#include "common/kernel.h"

namespace cowbell::agent {

inline constexpr int64_t kAwaitChildUs = 100'000;

inline bool copies_split_huge_pages(KernelVersion kernel) { return kernel < KernelVersion{6, 15}; }

// A page that a child shares cannot be split, so this waits for any save to end. `rest` sleeps for
// that many microseconds, and returns false to give up. A process that has ended needs nothing.
Status split_heap(HeapPages& pages, const std::function<bool(int64_t)>& rest);

}  // namespace cowbell::agent
