// The syncs of a server's children, which its uprobes do not follow. These two tracepoints fire on
// every system call of the host, so the agent attaches them only while a child lives.

#include "probes/common/file_span.h"

// This one is attached first, so that no sync is seen to begin and not to end.
SEC("raw_tp/sys_exit")
int BPF_PROG(syscalls_exit) {
  struct thread* thread = tracked_thread();
  if (thread && thread->in_child) end_sync(0);
  return 0;
}

SEC("raw_tp/sys_enter")
int BPF_PROG(syscalls_enter, const void* registers, long number) {
  if (!is_waiting_sync(number, registers)) return 0;
  struct cowbell_process* process = current_process();
  if (process && process->parent) begin_sync(syscall_argument(registers, FIRST_ARGUMENT));
  return 0;
}
