#pragma once

// I/O threads are of two kinds.
//
// Those of Cowbell and Redis 8 run event loops of their own, and stall as any loop does. They own
// the clients' sockets, so the command thread's ready list may be empty while clients wait for it.
// Their reads and writes then tell what that list would. One that has both read and written may or
// may not hold a request, so the agent also tells when it waits itself.
//
// Those of Valkey and of Redis 6 and 7 are workers, which spin until they are given a job. They
// have no turns, so their stalls are the stretches in which they are kept off the CPU.

#include "probes/common/architecture.h"
#include "probes/common/report.h"

// All four servers name them alike.
static __always_inline bool is_io_thread(void) {
  static const char prefix[] = "io_thd_";
  char name[16];
  bpf_get_current_comm(name, sizeof(name));
  char differences = 0;
  for (int i = 0; i < sizeof(prefix) - 1; i++) differences |= name[i] ^ prefix[i];
  return differences == 0;
}

// Called by an I/O thread that runs a loop.
static __always_inline void show_io_progress(struct thread* thread, __u64 now) {
  struct cowbell_counters* target = counters_of(thread->target);
  if (!target) return;
  struct task_struct* task = current_task();
  target->loop.has_io_threads = 1;
  if (task->ioac.syscw != thread->io.writes) {
    target->loop.io_wrote_ns = now;
  } else if (task->ioac.syscr != thread->io.reads) {
    target->loop.request_waited_ns = now;
  }
  thread->io.writes = task->ioac.syscw;
  thread->io.reads = task->ioac.syscr;
}
