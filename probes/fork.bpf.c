// How long does a fork take, and how much of that is the copying of the address space?

#include "probes/common/fork_span.h"
#include "probes/common/function_probe.h"

static __always_inline void enter_clone(struct kernel_clone_args* arguments) {
  struct thread* thread = server_thread();
  if (thread) begin_fork(thread, BPF_CORE_READ(arguments, flags));
}

static __always_inline void leave_clone(int result) {
  struct thread* thread = tracked_thread();
  if (thread) end_fork(thread, result);
}

ON_ENTRY(fork, clone, "kernel_clone", enter_clone)
ON_RETURN(fork, clone, "kernel_clone", 1, leave_clone)

// A clock that stops while the thread is off the CPU or reclaiming memory.
static __always_inline __u64 working_time(const struct thread* thread) {
  return bpf_ktime_get_ns() - thread->off_cpu_ns - thread->reclaim_cpu_ns;
}

static __always_inline void begin_copy(const void* unused) {
  struct thread* thread = tracked_thread();
  if (thread && thread->fork.started_ns) thread->fork.copy_started_ns = working_time(thread);
}

static __always_inline void end_copy(long unused) {
  struct thread* thread = tracked_thread();
  if (!thread || !thread->fork.copy_started_ns) return;
  thread->fork.copy_ns += less(working_time(thread), thread->fork.copy_started_ns);
  thread->fork.copy_started_ns = 0;
}

// Called once for each mapping.
ON_ENTRY(copy, range, "copy_page_range", begin_copy)
ON_RETURN(copy, range, "copy_page_range", 2, end_copy)

// For a fork whose call no probe sees. This misses what comes before the copy: with few
// descriptors, about a hundredth of the fork.
static __always_inline void infer_fork(void) {
  struct thread* thread = server_thread();
  if (!thread || thread->fork.started_ns) return;
  struct call call = current_call();
  if (!is_fork(call.number)) return;
  // A fault on the way out of the call takes the lock too, but only to read.
  struct mm_struct* space = current_task()->mm;
  if (bpf_core_field_exists(space->mmap_lock.count) && !(space->mmap_lock.count.counter & 1))
    return;
  begin_fork(thread, clone_flags_of(call));
  thread->fork.inferred = true;
}

// A fork holds the lock of the parent's address space for just as long as it copies it.
SEC("raw_tp/mmap_lock_acquire_returned")
int BPF_PROG(copy_tracepoint_locked, struct mm_struct* space) {
  if (space != current_task()->mm || !current_process()) return 0;
  infer_fork();
  begin_copy(NULL);
  return 0;
}

SEC("raw_tp/mmap_lock_released")
int BPF_PROG(copy_tracepoint_unlocked, struct mm_struct* space) {
  if (space == current_task()->mm) end_copy(0);
  return 0;
}
