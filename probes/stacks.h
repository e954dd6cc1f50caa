#pragma once

// The samples of stacks that the probes give to the agent and the profiler. This is C and C++.

#include <linux/types.h>

enum { COWBELL_STACK_PAGE = 4096, COWBELL_STACK_PAGES = 6, COWBELL_KERNEL_FRAMES = 48 };

struct cowbell_stack_sample {
  __u64 weight;         // How many faults, or nanoseconds, it stands for.
  __u64 registers[34];  // In the order of ptrace's user_regs_struct.
  __u64 stack_address;
  __u64 stack_size;
  char stack[COWBELL_STACK_PAGES * COWBELL_STACK_PAGE];
};

// A moment of a long turn. It is sent without the part of `user.stack` that is not used.
struct cowbell_turn_sample {
  __u64 turn;
  __u32 thread;
  __s32 call;  // The system call that the thread was in, or a negative number.
  __u8 blocked;
  __u8 in_kernel;
  __u16 file_mode;  // Of the call's descriptor; 0 if it has none.
  __u16 kernel_frames;
  __s32 descriptor;
  char file_name[64];
  __u64 kernel_stack[COWBELL_KERNEL_FRAMES];  // The innermost first.
  struct cowbell_stack_sample user;
};
