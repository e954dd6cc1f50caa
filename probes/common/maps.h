#pragma once

// Every object declares these maps, and the loader gives them all the same ones. So each probe
// loads or fails alone, and they still add up to one picture of a thread.

#include "probes/common/kernel.h"
#include "probes/shared.h"

// The kernel lets only programs that declare a GPL-compatible licence read its memory.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum fault_stage { FAULT_NONE, FAULT_OPEN, FAULT_COPIED, FAULT_ZEROED };

// Only the thread itself, and the scheduler as it switches to it, touch this.
struct thread {
  __u32 target;
  bool is_command_thread;
  bool in_child;
  __u8 traced_call;  // The cowbell_call that the system call tracepoints are timing.

  // Running totals. A span is made net of one by subtracting its growth.
  __u64 off_cpu_ns;
  __u64 reclaim_cpu_ns;  // On the CPU in reclaim or compaction.
  __u64 delayed_ns;      // In reclaim or compaction, or waiting for a CPU.

  __u64 switched_out_ns;
  __u64 run_delay_ns;

  struct {
    __u64 started_ns;
    __u64 off_cpu_ns;
  } reclaim;
  struct {
    __u64 started_ns;
    __u64 off_cpu_ns;
    __u64 reclaim_cpu_ns;
    __u64 copy_started_ns;  // On the clock of working_time().
    __u64 copy_ns;
    __u32 child_pid;
  } fork;
  struct {
    __u64 serial;
    __u64 started_ns;
    __u64 delayed_ns;
    struct vm_fault* details;
    enum fault_stage stage;
    bool split;
  } fault;
  struct {
    __u64 started_ns;
    __u32 descriptor;
    enum cowbell_file kind;
  } file;
};

#define HASH_MAP(name, value_type, entries) \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_HASH);        \
    __uint(max_entries, entries);           \
    __type(key, __u32);                     \
    __type(value, value_type);              \
  } name SEC(".maps")

#define MAPPED_ARRAY(name, value_type) \
  struct {                             \
    __uint(type, BPF_MAP_TYPE_ARRAY);  \
    __uint(map_flags, BPF_F_MMAPABLE); \
    __uint(max_entries, 1);            \
    __type(key, __u32);                \
    __type(value, value_type);         \
  } name SEC(".maps")

MAPPED_ARRAY(globals, struct cowbell_globals);
// The loader sizes these four by the number of targets.
MAPPED_ARRAY(counters, struct cowbell_counters);
HASH_MAP(processes, struct cowbell_process, 1);
HASH_MAP(threads, struct thread, 1);
HASH_MAP(syncs, struct cowbell_sync, 1);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 256 * 1024);
} events SEC(".maps");

#define ADD(counter, amount) __sync_fetch_and_add(&(counter), amount)

static __always_inline struct cowbell_globals* the_globals(void) {
  __u32 only = 0;
  return bpf_map_lookup_elem(&globals, &only);
}

static __always_inline struct cowbell_counters* counters_of(__u32 target) {
  return bpf_map_lookup_elem(&counters, &target);
}

static __always_inline bool insert(void* map, __u32 key, const void* value) {
  if (bpf_map_update_elem(map, &key, value, BPF_ANY) == 0) return true;
  struct cowbell_globals* all = the_globals();
  if (all) ADD(all->full_maps, 1);
  return false;
}

// NULL unless it is watched. This is the filter that every other process stops at.
static __always_inline struct cowbell_process* current_process(void) {
  __u32 pid = bpf_get_current_pid_tgid() >> 32;
  return bpf_map_lookup_elem(&processes, &pid);
}

// For the end of a span: NULL unless the thread was tracked when it began.
static __always_inline struct thread* tracked_thread(void) {
  __u32 tid = current_tid();
  return bpf_map_lookup_elem(&threads, &tid);
}

// The current thread of `process`, tracked from now on.
static __always_inline struct thread* track_thread(const struct cowbell_process* process) {
  struct thread* thread = tracked_thread();
  if (!thread) {
    // Nothing would remove the entry of a thread that is past its exit tracepoint.
    if (current_task()->flags & PF_EXITING) return NULL;
    struct thread fresh = {};
    if (!insert(&threads, current_tid(), &fresh)) return NULL;
    thread = tracked_thread();
    if (!thread) return NULL;
  }
  __u64 ids = bpf_get_current_pid_tgid();
  thread->target = process->target;
  thread->in_child = process->parent != 0;
  thread->is_command_thread = !process->parent && (__u32)ids == ids >> 32;
  return thread;
}

// NULL unless the current thread is a server's own.
static __always_inline struct thread* server_thread(void) {
  struct cowbell_process* process = current_process();
  return process && !process->parent ? track_thread(process) : NULL;
}
