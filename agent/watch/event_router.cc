#include "agent/watch/event_router.h"

#include <utility>

namespace cowbell::agent {

std::vector<KernelEvent> EventRouter::take(TargetId target) {
  // A watcher that is busy connecting falls behind by seconds at most.
  constexpr size_t kMostWaitingEvents = 4096;
  const std::lock_guard lock(mutex_);
  for (const KernelEvent& event : probes_.take_events()) {
    std::vector<KernelEvent>& queue = waiting_[event.target];
    if (queue.size() < kMostWaitingEvents) queue.push_back(event);
  }
  return std::exchange(waiting_[target], {});
}

}  // namespace cowbell::agent
