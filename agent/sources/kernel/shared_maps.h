#pragma once

// The agent's side of the maps in probes/common/maps.h.

#include <cstdint>
#include <memory>
#include <vector>

#include "agent/sources/kernel/bpf_object.h"
#include "agent/sources/kernel/events.h"
#include "common/result.h"
#include "probes/shared.h"

struct ring_buffer;

namespace cowbell::agent {

// Not thread-safe, but for the mapped counters. `core` must outlive it.
class SharedMaps {
 public:
  static Result<std::unique_ptr<SharedMaps>> open(const BpfObject& core, uint32_t max_targets);

  cowbell_globals& globals() const { return *globals_; }
  const cowbell_counters& counters(TargetId target) const { return counters_.get()[target]; }
  void reset_counters(TargetId target) const { counters_.get()[target] = {}; }
  // Whether any watched server has a living child.
  bool has_children() const;
  // When the oldest sync that has not returned began; 0 if there is none.
  uint64_t oldest_sync_start_ns(TargetId target) const;
  void note_late_reply(TargetId target) const;

  Status watch(TargetId target, int pid) const;
  void unwatch(TargetId target) const;

  int event_descriptor() const;
  std::vector<cowbell_event> take_events();

 private:
  // The maps know a process by its pid on the host, which an agent in a container does not see.
  Result<uint32_t> host_pid(int pid) const;

  int processes_ = -1;
  int syncs_ = -1;
  int host_pid_program_ = -1;
  std::shared_ptr<cowbell_globals> globals_;
  std::shared_ptr<cowbell_counters> counters_;
  std::shared_ptr<ring_buffer> ring_;
  std::vector<cowbell_event> taken_;
};

}  // namespace cowbell::agent
