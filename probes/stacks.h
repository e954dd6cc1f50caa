#pragma once

// What stacks.bpf.c shares with the profiler. This is C and C++.

#include <linux/types.h>

enum { COWBELL_STACK_PAGE = 4096, COWBELL_STACK_PAGES = 6 };

struct cowbell_stack_sample {
  __u64 faults;         // How many faults it stands for.
  __u64 registers[34];  // In the order of ptrace's user_regs_struct.
  __u64 stack_address;
  __u64 stack_size;
  char stack[COWBELL_STACK_PAGES * COWBELL_STACK_PAGE];
};
