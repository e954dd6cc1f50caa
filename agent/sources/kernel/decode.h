#pragma once

// From the probes' raw counters and events to the agent's, less what no attached probe measures.

#include "agent/sources/kernel/attachments.h"
#include "agent/sources/kernel/events.h"
#include "agent/sources/kernel/figures.h"
#include "probes/shared.h"
#include "probes/stacks.h"

namespace cowbell::agent {

// Reads a counter that the kernel may be adding to.
inline uint64_t read_live(const __u64& counter) {
  return __atomic_load_n(&counter, __ATOMIC_RELAXED);
}

KernelFigures decode_figures(const cowbell_counters& live, const Attachments& attached);
KernelEvent decode_event(const cowbell_event& raw, const Attachments& attached);
// Without its kernel frames.
StackSample decode_sample(const cowbell_turn_sample& raw);

}  // namespace cowbell::agent
