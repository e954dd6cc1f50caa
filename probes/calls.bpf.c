// Forks and syncs where the kernel's functions cannot be probed: uprobes in the one server, on
// either side of the instruction that makes the call, or else around its C library's function.

#include "probes/common/file_span.h"
#include "probes/common/fork_span.h"

static __always_inline void leave(long number, long result) {
  struct thread* thread = tracked_thread();
  if (!thread || thread->in_child) return;
  if (is_fork(number)) {
    end_fork(thread, result);
  } else {
    end_sync(0);
  }
}

SEC("uprobe")
int calls_site(struct pt_regs* registers) {
  __u64 cookie = bpf_get_attach_cookie(registers);
  long number = (__u32)cookie;
  if (cookie & COWBELL_SITE_AFTER) {
    leave(number, PT_REGS_RC(registers));
    return 0;
  }
  struct thread* thread = server_thread();
  if (!thread) return 0;
  __u64 first = syscall_argument(registers, FIRST_ARGUMENT);
  if (is_fork(number)) {
    begin_fork(thread, clone_flags_of((struct call){number, first}));
    return 0;
  }
  __u64 fourth = cookie & COWBELL_SITE_FUNCTION ? PT_REGS_PARM4(registers)
                                                : syscall_argument(registers, FOURTH_ARGUMENT);
  if (number != __NR_sync_file_range || range_sync_waits(fourth)) open_sync(thread, first, false);
  return 0;
}
