#pragma once

// All that depends on the processor, but for the x86 fault code in fault_signs.h.
// System call numbers come from the headers of the architecture that is built for.

#include <asm/unistd.h>

#include "probes/common/kernel.h"

#if defined(__TARGET_ARCH_x86)
#define SYSCALL_FUNCTION(name) "__x64_sys_" #name
#define FIRST_ARGUMENT offsetof(struct pt_regs, rdi)
#define FOURTH_ARGUMENT offsetof(struct pt_regs, r10)
#define STACK_POINTER offsetof(struct pt_regs, rsp)
#define REGISTERS_SIZE sizeof(struct pt_regs)
#elif defined(__TARGET_ARCH_arm64)
#define SYSCALL_FUNCTION(name) "__arm64_sys_" #name
#define FIRST_ARGUMENT offsetof(struct user_pt_regs, regs[0])
#define FOURTH_ARGUMENT offsetof(struct user_pt_regs, regs[3])
#define STACK_POINTER offsetof(struct user_pt_regs, sp)
#define REGISTERS_SIZE sizeof(struct user_pt_regs)
#else
#error "The probes know x86-64 and arm64"
#endif

// The bits of a page-table entry that say which page it maps.
#define PAGE_FRAME_BITS 0x0000fffffffff000ULL

// Valid as the call begins.
static __always_inline __u64 syscall_argument(const void* registers, __u32 which) {
  __u64 value = 0;
  bpf_probe_read_kernel(&value, sizeof(value), registers + which);
  return value;
}

static __always_inline const void* user_registers(void) {
  return (void*)bpf_task_pt_regs(current_task());
}

struct call {
  long number;  // Negative outside a system call.
  __u64 first_argument;
};

// The system call that the current thread is in.
static __always_inline struct call current_call(void) {
  const void* registers = user_registers();
#if defined(__TARGET_ARCH_x86)
  return (struct call){syscall_argument(registers, offsetof(struct pt_regs, orig_rax)),
                       syscall_argument(registers, FIRST_ARGUMENT)};
#else
  const struct pt_regs___whole* whole = registers;
  return (struct call){BPF_CORE_READ(whole, syscallno), BPF_CORE_READ(whole, orig_x0)};
#endif
}

static __always_inline bool is_epoll_wait(long number) {
#ifdef __NR_epoll_wait
  if (number == __NR_epoll_wait) return true;
#endif
  return number == __NR_epoll_pwait || number == __NR_epoll_pwait2;
}

static __always_inline bool is_fork(long number) {
#ifdef __NR_fork
  if (number == __NR_fork) return true;
#endif
  return number == __NR_clone || number == __NR_clone3;
}

static __always_inline bool is_sync(long number) {
  return number == __NR_fsync || number == __NR_fdatasync || number == __NR_sync_file_range;
}

static __always_inline bool is_write(long number) {
  return number == __NR_write || number == __NR_writev || number == __NR_pwrite64 ||
         number == __NR_sendto || number == __NR_sendmsg;
}

// Whether its first argument is a descriptor.
static __always_inline bool is_on_file(long number) {
  return is_sync(number) || is_write(number) || number == __NR_read || number == __NR_readv ||
         number == __NR_pread64 || number == __NR_recvfrom || number == __NR_connect ||
         number == __NR_ftruncate || number == __NR_flock || number == __NR_fcntl ||
         number == __NR_fstat || number == __NR_fadvise64 || number == __NR_fallocate;
}
