#pragma once

// A fork from start to end, whichever mechanism sees the two.

#include "probes/common/architecture.h"
#include "probes/common/fault_signs.h"
#include "probes/common/report.h"

static __always_inline void begin_fork(struct thread* thread, __u64 clone_flags) {
  // Threads, vfork and posix_spawn share the address space, and copy none of it.
  if (clone_flags & CLONE_VM) return;
  __u64 now = bpf_ktime_get_ns();
  // The agent has the length of the fork to attach the probes that a save needs.
  struct cowbell_event* event = new_event(COWBELL_EVENT_FORK_BEGUN, thread->target, now, 0);
  if (event) bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
  __builtin_memset(&thread->fork, 0, sizeof(thread->fork));
  thread->fork.off_cpu_ns = thread->off_cpu_ns;
  thread->fork.reclaim_cpu_ns = thread->reclaim_cpu_ns;
  thread->fork.started_ns = now;
}

static __always_inline __u64 clone_flags_of(struct call call) {
  if (call.number == __NR_clone) return call.first_argument;
  __u64 flags = 0;
  if (call.number == __NR_clone3) {
    bpf_probe_read_user(&flags, sizeof(flags), (void*)call.first_argument);
  }
  return flags;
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
  thread->loop.turn.account.fork_ns += duration;
  thread->fault.serial_at_fork = fault_serial();

  struct cowbell_event* event = new_event(COWBELL_EVENT_FORK, thread->target, now, duration);
  if (!event) return;
  event->child_pid = result > 0 ? thread->fork.child_pid : 0;
  event->status = result < 0 ? -result : 0;
  event->on_command_thread = thread->is_command_thread;
  event->save.page_table_copy_ns = thread->fork.copy_ns;
  event->save.reclaim_ns = thread->reclaim_cpu_ns - thread->fork.reclaim_cpu_ns;
  event->save.off_cpu_ns = thread->off_cpu_ns - thread->fork.off_cpu_ns;
  event->save.page_table_bytes = current_task()->mm->pgtables_bytes.counter;
  event->save.totals = target->totals;
  bpf_ringbuf_submit(event, 0);
}
