#include "agent/tuner/heap_split.h"

#include <cerrno>

namespace cowbell::agent {

Status split_heap(HeapPages& pages, const std::function<bool(int64_t)>& rest) {
  constexpr int64_t kBetweenRangesUs = 200;
  const Result<std::vector<uint64_t>> ranges = pages.ranges();
  if (!ranges && ranges.error().code == ESRCH) return {};
  COWBELL_TRY(ranges);
  for (const uint64_t range : *ranges) {
    // A fork may also come between the look for a child and the split.
    for (bool done = false; !done;) {
      const bool shared = pages.has_child();
      const bool splits = !shared && pages.own_bytes(range) > 0;
      const int error = splits ? pages.split(range) : 0;
      if (error == EPERM || error == EACCES) {
        return fail_errno("splitting the heap's huge pages needs CAP_SYS_NICE", error);
      }
      done = !shared && !pages.has_child();
      if ((splits || !done) && !rest(done ? kBetweenRangesUs : kAwaitChildUs)) {
        return fail(done ? "interrupted, with part of the heap still on huge pages"
                         : "a save still runs, and the heap is still on huge pages");
      }
    }
  }
  return {};
}

}  // namespace cowbell::agent
