#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "agent/sources/kernel/probes.h"

namespace cowbell::agent {

// The probes have one queue for all targets. Whichever watcher asks first sorts it for the others,
// so no thread has to wake for it.
class EventRouter {
 public:
  explicit EventRouter(Probes& probes) : probes_(probes) {}

  Probes& probes() const { return probes_; }
  // Every event that the kernel has given for `target` since the last call.
  std::vector<KernelEvent> take(TargetId target);

 private:
  Probes& probes_;
  std::mutex mutex_;
  std::map<TargetId, std::vector<KernelEvent>> waiting_;
};

}  // namespace cowbell::agent
