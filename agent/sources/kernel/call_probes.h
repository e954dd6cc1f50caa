#pragma once

#include <cstdint>

#include "common/descriptor.h"
#include "common/result.h"

namespace cowbell::agent {

// BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. Such a link needs no perf event.
inline constexpr uint32_t kUprobeMulti = 48;

// The uprobes on one process's forks and syncs. No other process meets them. Destroying this
// removes them, which takes some tens of milliseconds.
class CallProbes {
 public:
  static Result<CallProbes> attach(int program, int pid);

  // False if the process's syncs are left to what the scheduler sees of them.
  bool sees_syncs() const { return sees_syncs_; }

 private:
  Descriptor instructions_;
  Descriptor returns_;
  bool sees_syncs_ = false;
};

}  // namespace cowbell::agent
