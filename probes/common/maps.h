#pragma once

// Every object declares these maps, and the loader gives them all the same ones. So each probe
// loads or fails alone, and they still add up to one picture of a thread.

#include "probes/common/kernel.h"
#include "probes/shared.h"

// The kernel lets only programs that declare a GPL-compatible licence read its memory.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum fault_stage { FAULT_NONE, FAULT_OPEN, FAULT_COPIED, FAULT_ZEROED };

// The head of an event loop's ready list, as ready_list.h reads it.
struct ready_head {
  const void* item;  // NULL if the list is empty.
  struct file* file;
  bool is_tcp;
  bool is_coming_or_going;  // A listener, or a connection that has been hung up.
  __u32 received;           // TCP's sequence numbers.
  __u32 read;
  __u32 written;
};

// A client on the ready list whose request has not been read.
struct waiter {
  const struct epitem* item;
  struct sock* sock;
  __u32 read;
};

// The turn that an event loop is in. turns.h explains it.
struct turn {
  __u64 started_ns;  // 0 while the loop waits for clients.
  __u64 slack_ns;    // How much of it may belong to a neighbouring turn.
  __u64 held_ns;     // Running while a client waited.
  __u64 quiet_running_ns;
  __u64 quiet_waiting_ns;
  __u64 unsampled_running_ns;
  __u64 unsampled_blocked_ns;
  __u64 first_read;
  struct waiter waiter;
  __u32 first_major_fault;
  bool wrote_to_head;
  bool announced;
  bool io_thread_waits;  // An I/O thread has read a request, which waits for its end.
  struct cowbell_account account;
};

struct event_loop {
  struct eventpoll* epoll;  // NULL unless the thread has been seen to run an event loop.
  // At the latest look.
  __u64 looked_ns;
  __u64 reads;
  __u64 stolen_ns;
  __u64 user_ns;
  __u64 kernel_ns;
  struct ready_head head;
  // As it left the CPU.
  __u8 state;
  bool in_epoll_wait;
  bool throttled;
  bool parked;
  // Recent turns that served a crowd of clients.
  __u64 crowded_ended_ns;
  __u64 crowded_ns;
  struct turn turn;
};

// Only the thread itself, and the scheduler as it switches to it, touch this.
struct thread {
  __u64 born_ns;  // Its process's. If that differs, the entry is left from an earlier watch.
  __u32 target;
  bool is_command_thread;
  bool in_child;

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
    bool inferred;  // No probe saw the call begin, and none will see it return.
  } fork;
  struct {
    __u64 serial;
    __u64 serial_at_fork;  // 0 once a fault has been seen since.
    __u64 started_ns;
    __u64 delayed_ns;
    struct vm_fault* details;
    __u64 old_entry;
    enum fault_stage stage;
    bool split;
  } fault;
  struct {
    __u64 started_ns;
    __u64 seen_ns;  // When the thread was last known to be in the call.
    __u64 writes;
    enum cowbell_file kind;
    bool inferred;  // No probe saw the call begin.
  } sync;
  struct {
    bool is_worker;
    bool in_call;
    __u64 reads;
    __u64 writes;
  } io;  // io_threads.h explains it.
  struct event_loop loop;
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

#define COUNT_LOSS(kind, amount)                    \
  do {                                              \
    struct cowbell_globals* losses = the_globals(); \
    if (losses) ADD(losses->kind, amount);          \
  } while (0)

static __always_inline struct cowbell_counters* counters_of(__u32 target) {
  return bpf_map_lookup_elem(&counters, &target);
}

static __always_inline bool insert(void* map, __u32 key, const void* value) {
  if (bpf_map_update_elem(map, &key, value, BPF_ANY) == 0) return true;
  COUNT_LOSS(full_maps, 1);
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

// Too large for a program's stack.
static const struct thread blank_thread;

// The current thread of `process`, tracked from now on.
static __always_inline struct thread* track_thread(const struct cowbell_process* process) {
  struct thread* thread = tracked_thread();
  if (thread && thread->born_ns == process->born_ns) return thread;
  // Nothing would remove the entry of a thread that is past its exit tracepoint.
  if (current_task()->flags & PF_EXITING) return NULL;
  // A tick can interrupt a probe that is filling the entry in. If the tick replaced the entry, that
  // probe would go on with a copy that nothing reads.
  bool is_blank = thread && !thread->born_ns;
  if (!is_blank && !insert(&threads, current_tid(), &blank_thread)) return NULL;
  thread = tracked_thread();
  if (!thread) return NULL;
  __u64 ids = bpf_get_current_pid_tgid();
  thread->target = process->target;
  thread->in_child = process->parent != 0;
  thread->is_command_thread = !process->parent && (__u32)ids == ids >> 32;
  barrier();
  thread->born_ns = process->born_ns;
  return thread;
}

// NULL unless the current thread is a server's own.
static __always_inline struct thread* server_thread(void) {
  struct cowbell_process* process = current_process();
  return process && !process->parent ? track_thread(process) : NULL;
}
