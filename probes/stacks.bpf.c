// Which code takes the faults that copy? Servers are built without frame pointers, so the kernel
// cannot walk their stacks. A sample holds the registers and the top of the stack instead.

#include "probes/stacks.h"

#include "probes/common/stack_copy.h"
#include "probes/common/write_faults.h"

// The first so many faults are all sampled, the next one in two, the next one in three, and so on.
// So a few faults are all seen, and a million cost about 4,000 samples.
enum { FAULTS_PER_STEP = 512 };

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 32 << 20);
} samples SEC(".maps");

static __always_inline void on_copy(const struct cowbell_counters* target) {
  __u32 period = 1 + target->totals.cow_faults / FAULTS_PER_STEP;
  if (bpf_get_prandom_u32() % period) return;
  struct cowbell_stack_sample* sample = bpf_ringbuf_reserve(&samples, sizeof(*sample), 0);
  if (!sample) {
    COUNT_LOSS(lost_samples, period);
    return;
  }
  sample->weight = period;
  copy_stack(sample);
  // The profiler polls, which spares the server the cost of waking it.
  bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
}
