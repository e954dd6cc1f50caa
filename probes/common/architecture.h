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

// Valid as the call begins.
static __always_inline __u64 syscall_argument(const void* registers, __u32 which) {
  __u64 value = 0;
  bpf_probe_read_kernel(&value, sizeof(value), registers + which);
  return value;
}
