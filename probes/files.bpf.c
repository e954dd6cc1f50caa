// Syncs and writes on the function tier. It hooks the system calls' own functions, which cannot be
// inlined as vfs_fsync_range can, and which cost other system calls nothing.

#include "probes/common/file_span.h"
#include "probes/common/function_probe.h"

static __always_inline void enter_range_sync(const void* registers) {
  if (range_sync_waits(registers)) begin_sync(registers);
}

static __always_inline void leave_sync(long result) {
  struct thread* thread = tracked_thread();
  if (thread) end_sync(thread);
}

static __always_inline void leave_write(long result) {
  struct thread* thread = tracked_thread();
  if (thread) end_write(thread);
}

#define AROUND_SYSCALL(group, name, enter, leave)      \
  ON_ENTRY(group, name, SYSCALL_FUNCTION(name), enter) \
  ON_RETURN(group, name, SYSCALL_FUNCTION(name), 1, leave)

AROUND_SYSCALL(sync, fsync, begin_sync, leave_sync)
AROUND_SYSCALL(sync, fdatasync, begin_sync, leave_sync)
AROUND_SYSCALL(sync, sync_file_range, enter_range_sync, leave_sync)
AROUND_SYSCALL(write, write, begin_write, leave_write)
AROUND_SYSCALL(write, writev, begin_write, leave_write)
AROUND_SYSCALL(write, pwrite64, begin_write, leave_write)
