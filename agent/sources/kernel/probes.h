#pragma once

// The agent's whole view of the BPF programs in probes/.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/sources/kernel/events.h"
#include "agent/sources/kernel/figures.h"
#include "common/result.h"

namespace cowbell::agent {

// kAuto takes, probe by probe, the first of fentry, kprobes, uprobes and tracepoints that attaches.
enum class ProbeTier { kAuto, kFunction, kKprobe, kTracepoint, kOff };
// "auto", "function", "kprobe", "tracepoint" or "off".
Result<ProbeTier> parse_probe_tier(std::string_view name);

struct ProbeOptions {
  ProbeTier tier = ProbeTier::kAuto;
  uint32_t max_targets = 64;
  uint64_t stall_ns = 10'000'000;  // The shortest turn that is a stall.
};

struct ProbeStatus {
  std::string probe;      // Such as "fork" or "cow".
  std::string mechanism;  // Such as "fentry" or "tracepoint"; "none" if it is off.
  bool attached = false;
  // Why it is off or, if it is attached, why a preferred mechanism was passed over. One line.
  std::string obstacle;
};

struct ProbeLosses {
  uint64_t lost_events = 0;    // A buffer was full. Counters and histograms lose nothing.
  uint64_t full_maps = 0;      // A thread or a sync could not be tracked.
  uint64_t lost_samples = 0;   // Stacks of a stall.
  uint64_t lost_returns = 0;   // A fork or a sync ended unseen.
  uint64_t unseen_faults = 0;  // Taken after a fork, before the fault probes were attached.
};

// Safe to call from any thread.
class Probes {
 public:
  virtual ~Probes() = default;

  // Fixed once loaded.
  virtual const std::vector<ProbeStatus>& statuses() const = 0;
  virtual ProbeLosses losses() const = 0;

  // Reserves a set of counters. Fails only past ProbeOptions::max_targets.
  virtual Result<TargetId> add_target() = 0;
  // Unwatches it, drops its events, and frees its counters for another target.
  virtual void remove_target(TargetId target) = 0;
  // Counts the process `pid` (as the agent sees it) and its future children for `target`, in place
  // of any earlier process. A process that exits is dropped without a call, and a reused pid is
  // never mistaken for it. Fails if another target watches the same process.
  virtual Status watch(TargetId target, int pid) = 0;
  virtual void unwatch(TargetId target) = 0;

  // Current at the call, and cheap enough to call many times a second.
  virtual KernelFigures read(TargetId target) const = 0;
  // The agent waits for a reply now. I/O threads can hide a waiting client from the probes.
  virtual void note_late_reply(TargetId target) = 0;

  // All that has happened to `target` since the last call. When it returns, the probes that a save
  // needs are attached for every fork so far.
  virtual std::vector<KernelEvent> take_events(TargetId target) = 0;
  // `listener` is called, on any thread, when the target has new events, until it is replaced or
  // the target is removed. It must not call the probes.
  virtual void listen(TargetId target, std::function<void()> listener) = 0;
};

// Never fails: what could not be attached is in statuses(), and its figures are empty.
std::unique_ptr<Probes> load_probes(const ProbeOptions& options);

}  // namespace cowbell::agent
