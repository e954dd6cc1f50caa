#pragma once

// The stacks of a turn that may become a stall.

#include "probes/common/maps.h"
#include "probes/common/stack_copy.h"

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 2 << 20);
} turn_samples SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct cowbell_turn_sample);
} scratch SEC(".maps");

// By thread. A stack can be copied only as its thread blocks, and whether it matters is known only
// as the thread wakes.
HASH_MAP(parked, struct cowbell_turn_sample, 64);

// Of the current thread. It lasts until this CPU takes another.
static __always_inline struct cowbell_turn_sample* take_sample(void* context, struct call call,
                                                               bool in_kernel, bool blocked) {
  __u32 only = 0;
  struct cowbell_turn_sample* sample = bpf_map_lookup_elem(&scratch, &only);
  if (!sample) return NULL;
  sample->thread = current_tid();
  sample->call = in_kernel ? call.number : -1;
  sample->in_kernel = in_kernel;
  sample->blocked = blocked;
  long size =
      in_kernel ? bpf_get_stack(context, sample->kernel_stack, sizeof(sample->kernel_stack), 0) : 0;
  sample->kernel_frames = size > 0 ? (__u64)size / sizeof(__u64) : 0;
  struct file* file = is_on_file(sample->call) ? file_of(call.first_argument) : NULL;
  sample->descriptor = call.first_argument;
  sample->file_mode = BPF_CORE_READ(file, f_inode, i_mode);
  bpf_probe_read_kernel_str(sample->file_name, sizeof(sample->file_name),
                            BPF_CORE_READ(file, f_path.dentry, d_name.name));
  copy_stack(&sample->user);
  return sample;
}

static __always_inline void send_sample(struct cowbell_turn_sample* sample, __u64 turn,
                                        __u64 weight_ns) {
  sample->turn = turn;
  sample->user.weight = weight_ns;
  __u64 size = offsetof(struct cowbell_turn_sample, user.stack) + sample->user.stack_size;
  if (size > sizeof(*sample)) return;
  // The end of a stall wakes the agent anyway.
  bool filling = bpf_ringbuf_query(&turn_samples, BPF_RB_AVAIL_DATA) > (512 << 10);
  if (bpf_ringbuf_output(&turn_samples, sample, size,
                         filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
    COUNT_LOSS(lost_samples, 1);
  }
}
