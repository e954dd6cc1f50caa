#pragma once

#include "probes/common/maps.h"

static __always_inline __u64 less(__u64 whole, __u64 part) {
  return whole > part ? whole - part : 0;
}

static __always_inline void observe(struct cowbell_histogram* histogram, __u64 ns) {
  __u64* bucket = histogram->buckets;
  // The bounds of KernelHistogram: 1, 2.5 and 5 in each decade, from a microsecond.
  for (__u64 decade = 1000; decade < 100000000000; decade *= 10) {
    if (ns <= decade) break;
    bucket++;
    if (ns <= decade * 5 / 2) break;
    bucket++;
    if (ns <= decade * 5) break;
    bucket++;
  }
  ADD(*bucket, 1);
  ADD(histogram->sum_ns, ns);
}

// The caller fills in the rest and submits it. NULL, and counted, if the buffer is full.
static __always_inline struct cowbell_event* new_event(enum cowbell_event_type type, __u32 target,
                                                       __u64 now, __u64 duration_ns) {
  struct cowbell_event* event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
  if (!event) {
    COUNT_LOSS(lost_events, 1);
    return NULL;
  }
  __builtin_memset(event, 0, sizeof(*event));
  event->type = type;
  event->target = target;
  event->ended_ns = now;
  event->duration_ns = duration_ns;
  return event;
}
