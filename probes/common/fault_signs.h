#pragma once

// How to read a page fault from outside.

#include "probes/common/kernel.h"

// Grows as each fault of the thread ends, so it tells whether a fault is still the same one.
static __always_inline __u64 fault_serial(void) {
  struct task_struct* task = current_task();
  return task->min_flt + task->maj_flt;
}

// Reclaim and compaction inside a fault allocate and flush for other pages.
static __always_inline bool is_reclaiming(void) { return current_task()->flags & PF_MEMALLOC; }

// A write to a page that is present. The loader uses the fault tracepoints only on x86.
static __always_inline bool is_protection_fault(__u64 x86_error_code) {
  const __u64 present_and_write = 0x3;
  return (x86_error_code & present_and_write) == present_and_write;
}

// Page tables and the kernel's own memory cannot be moved.
static __always_inline bool is_for_user_data(__u32 flags) { return flags & GFP_MOVABLE; }

// Since Linux 5.8 a write fault allocates a whole huge page only in place of the huge zero page.
static __always_inline bool replaces_zero_page(__u32 flags, __u32 order, __u64 page_size) {
  return (flags & GFP_ZERO) || 1ULL << order == page_size / sizeof(__u64);
}
