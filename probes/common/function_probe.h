#pragma once

// Each function probe is built twice, for fentry and for kprobes. The loader picks programs by the
// start of their names: GROUP_fentry or GROUP_kprobe.

#include "probes/common/kernel.h"

// Calls handler(the function's first argument).
#define ON_ENTRY(group, label, function, handler)                           \
  SEC("fentry/" function) int group##_fentry_enter_##label(__u64* words) {  \
    handler((void*)words[0]);                                               \
    return 0;                                                               \
  }                                                                         \
  SEC("kprobe/" function) int group##_kprobe_enter_##label(void* context) { \
    handler((void*)PT_REGS_PARM1((struct pt_regs*)context));                \
    return 0;                                                               \
  }

// Calls handler(what the function returned). `arity` is the number of its arguments.
#define ON_RETURN(group, label, function, arity, handler)                      \
  SEC("fexit/" function) int group##_fentry_leave_##label(__u64* words) {      \
    handler(words[arity]);                                                     \
    return 0;                                                                  \
  }                                                                            \
  SEC("kretprobe/" function) int group##_kprobe_leave_##label(void* context) { \
    handler(PT_REGS_RC((struct pt_regs*)context));                             \
    return 0;                                                                  \
  }
