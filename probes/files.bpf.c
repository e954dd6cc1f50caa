// Syncs on the function tier. It hooks the system calls' own functions, which cannot be inlined as
// vfs_fsync_range can, and which cost other system calls nothing.

#include "probes/common/file_span.h"
#include "probes/common/function_probe.h"

static __always_inline void enter_sync(const void* registers) {
  begin_sync(syscall_argument(registers, FIRST_ARGUMENT));
}

static __always_inline void enter_range_sync(const void* registers) {
  if (is_waiting_sync(__NR_sync_file_range, registers)) enter_sync(registers);
}

#define AROUND_SYSCALL(name, enter)                   \
  ON_ENTRY(sync, name, SYSCALL_FUNCTION(name), enter) \
  ON_RETURN(sync, name, SYSCALL_FUNCTION(name), 1, end_sync)

AROUND_SYSCALL(fsync, enter_sync)
AROUND_SYSCALL(fdatasync, enter_sync)
AROUND_SYSCALL(sync_file_range, enter_range_sync)
