#pragma once

// The agent's whole view of the BPF programs in probes/.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/sources/kernel/events.h"
#include "agent/sources/kernel/figures.h"
#include "common/result.h"

namespace cowbell::agent {

// kAuto takes, probe by probe, the first of fentry, kprobes and tracepoints that attaches.
enum class ProbeTier { kAuto, kFunction, kKprobe, kTracepoint, kOff };
// "auto", "function", "kprobe", "tracepoint" or "off".
Result<ProbeTier> parse_probe_tier(std::string_view name);

struct ProbeOptions {
  ProbeTier tier = ProbeTier::kAuto;
  uint32_t max_targets = 64;
  uint64_t slow_ns = 5'000'000;  // The shortest wait that becomes a DelayEvent.
};

struct ProbeStatus {
  std::string probe;      // Such as "fork" or "cow".
  std::string mechanism;  // "fentry", "kprobe", "tracepoint", "perf_event" or "none".
  bool attached = false;
  // Why it is off or, if it is attached, why a preferred mechanism was passed over. One line.
  std::string obstacle;
};

struct ProbeLosses {
  uint64_t lost_events = 0;  // The ring buffer was full. Counters and histograms lose nothing.
  uint64_t full_maps = 0;    // A thread or a sync could not be tracked.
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

  // Polls readable when take_events() has something; -1 if no probe is attached.
  virtual int event_descriptor() const = 0;
  // Does not block.
  virtual std::vector<KernelEvent> take_events() = 0;
};

// Never fails: what could not be attached is in statuses(), and its figures are empty.
std::unique_ptr<Probes> load_probes(const ProbeOptions& options);

}  // namespace cowbell::agent
