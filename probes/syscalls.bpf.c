// Forks, syncs and writes on the tracepoint tier. These two tracepoints fire on every system call
// of the host, so the three probes share one pair of programs, which return as early as they can.

#include "probes/common/file_span.h"
#include "probes/common/fork_span.h"

static __always_inline int call_of(long number) {
  switch (number) {
    case __NR_write:
    case __NR_writev:
    case __NR_pwrite64: return COWBELL_CALL_WRITE;
    case __NR_fsync:
    case __NR_fdatasync:
    case __NR_sync_file_range: return COWBELL_CALL_SYNC;
#ifdef __NR_fork
    case __NR_fork:
#endif
    case __NR_clone:
    case __NR_clone3: return COWBELL_CALL_FORK;
    default: return 0;
  }
}

static __always_inline __u64 clone_flags_of(const void* registers, long number) {
  __u64 first = syscall_argument(registers, FIRST_ARGUMENT);
  if (number == __NR_clone) return first;
  __u64 flags = 0;
  if (number == __NR_clone3) bpf_probe_read_user(&flags, sizeof(flags), (void*)first);
  return flags;
}

SEC("raw_tp/sys_enter")
int BPF_PROG(syscalls_enter, const void* registers, long number) {
  int call = call_of(number);
  if (!call) return 0;
  struct cowbell_globals* all = the_globals();
  if (!all || !(all->traced_calls & call)) return 0;

  struct thread* thread = NULL;
  if (call == COWBELL_CALL_WRITE) {
    thread = begin_write(registers);
  } else if (call == COWBELL_CALL_SYNC) {
    if (number != __NR_sync_file_range || range_sync_waits(registers)) {
      thread = begin_sync(registers);
    }
  } else {
    thread = server_thread();
    if (thread && !begin_fork(thread, clone_flags_of(registers, number))) return 0;
  }
  if (!thread) return 0;
  thread->traced_call = call;
  ADD(all->traced_calls_in_flight, 1);
  return 0;
}

SEC("raw_tp/sys_exit")
int BPF_PROG(syscalls_exit, const void* registers, long result) {
  struct cowbell_globals* all = the_globals();
  if (!all || !all->traced_calls_in_flight) return 0;
  struct thread* thread = tracked_thread();
  if (!thread || !thread->traced_call) return 0;
  ADD(all->traced_calls_in_flight, -1);

  int call = thread->traced_call;
  thread->traced_call = 0;
  if (call == COWBELL_CALL_WRITE) {
    end_write(thread);
  } else if (call == COWBELL_CALL_SYNC) {
    end_sync(thread);
  } else {
    end_fork(thread, result);
  }
  return 0;
}
