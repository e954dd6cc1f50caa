#pragma once

#include "probes/common/architecture.h"
#include "probes/stacks.h"

// User mode's registers and the top of its stack, also from inside a system call or a fault.
static __always_inline void copy_stack(struct cowbell_stack_sample* sample) {
  bpf_probe_read_kernel(sample->registers, REGISTERS_SIZE, user_registers());
  sample->stack_address = sample->registers[STACK_POINTER / sizeof(__u64)] & -COWBELL_STACK_PAGE;
  sample->stack_size = 0;
  // A page at a time, because a read that passes the end of the stack fails whole.
  for (int offset = 0; offset < sizeof(sample->stack); offset += COWBELL_STACK_PAGE) {
    const void* page = (void*)sample->stack_address + offset;
    if (bpf_probe_read_user(sample->stack + offset, COWBELL_STACK_PAGE, page) != 0) break;
    sample->stack_size = offset + COWBELL_STACK_PAGE;
  }
}
