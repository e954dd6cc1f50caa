#pragma once

// A fork from start to end, whichever mechanism sees the two.

#include "probes/common/report.h"

// Returns whether the fork is being timed.
static __always_inline bool begin_fork(struct thread* thread, __u64 clone_flags) {
  // Threads, vfork and posix_spawn share the address space, and copy none of it.
  if (clone_flags & CLONE_VM) return false;
  __builtin_memset(&thread->fork, 0, sizeof(thread->fork));
  thread->fork.off_cpu_ns = thread->off_cpu_ns;
  thread->fork.reclaim_cpu_ns = thread->reclaim_cpu_ns;
  thread->fork.started_ns = bpf_ktime_get_ns();
  return true;
}

static __always_inline void end_fork(struct thread* thread, int result) {
  if (!thread->fork.started_ns) return;
  __u64 now = bpf_ktime_get_ns();
  __u64 duration = now - thread->fork.started_ns;
  thread->fork.started_ns = 0;
  struct cowbell_counters* target = counters_of(thread->target);
  // A pending signal turns a fork back at once, and the kernel calls it again.
  if (!target || result == -ERESTARTNOINTR) return;

  observe(&target->fork, duration);
  if (thread->fork.copy_ns) observe(&target->page_table_copy, thread->fork.copy_ns);
  if (thread->is_command_thread) ADD(target->command_fork_ns, duration);

  struct cowbell_event* event = new_event(COWBELL_EVENT_FORK, thread->target, now, duration);
  if (!event) return;
  event->child_pid = result > 0 ? thread->fork.child_pid : 0;
  event->status = result < 0 ? -result : 0;
  event->on_command_thread = thread->is_command_thread;
  event->page_table_copy_ns = thread->fork.copy_ns;
  event->reclaim_ns = thread->reclaim_cpu_ns - thread->fork.reclaim_cpu_ns;
  event->off_cpu_ns = thread->off_cpu_ns - thread->fork.off_cpu_ns;
  event->page_table_bytes = current_task()->mm->pgtables_bytes.counter;
  event->totals = target->totals;
  bpf_ringbuf_submit(event, 0);
}
