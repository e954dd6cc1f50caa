#pragma once

// Which write faults really copied a page, how long did they take, and which split a huge page?
//
// A write to a protected page has three outcomes. The kernel copies the page if it is shared,
// takes it back as it is if the child has gone, or clears a new one if it was the zero page. Only
// the first is counted. The two tiers tell them apart by unrelated evidence.

#include "probes/common/architecture.h"
#include "probes/common/fault_signs.h"
#include "probes/common/function_probe.h"
#include "probes/common/report.h"

// Called inside each fault that copies. Whoever includes this file defines it.
static __always_inline void on_copy(const struct cowbell_counters* target);

static __always_inline void open_fault(struct thread* thread) {
  thread->fault.serial = fault_serial();
  thread->fault.stage = FAULT_OPEN;
  thread->fault.split = false;
  thread->fault.delayed_ns = thread->delayed_ns;
  thread->fault.started_ns = bpf_ktime_get_ns();
}

// The current thread, if it is in a write fault whose outcome is not known yet.
static __always_inline struct thread* undecided_thread(void) {
  struct thread* thread = tracked_thread();
  if (!thread || thread->fault.stage != FAULT_OPEN) return NULL;
  return thread->fault.serial == fault_serial() && !is_reclaiming() ? thread : NULL;
}

static __always_inline void count_copy(struct thread* thread, __u32 order) {
  thread->fault.stage = FAULT_COPIED;
  struct cowbell_counters* target = counters_of(thread->target);
  struct cowbell_globals* all = the_globals();
  if (!target || !all) return;
  ADD(target->totals.cow_faults, 1);
  ADD(target->totals.cow_copied_bytes, all->page_size << order);
  on_copy(target);
}

static __always_inline void count_split(struct thread* thread) {
  thread->fault.split = true;
  struct cowbell_counters* target = counters_of(thread->target);
  if (target) ADD(target->totals.thp_splits, 1);
}

static __always_inline void close_fault(void) {
  struct thread* thread = tracked_thread();
  if (!thread) return;
  bool copied = thread->fault.stage == FAULT_COPIED;
  thread->fault.stage = FAULT_NONE;
  struct cowbell_counters* target = copied ? counters_of(thread->target) : NULL;
  if (!target) return;
  __u64 duration = bpf_ktime_get_ns() - thread->fault.started_ns;
  observe(&target->cow_fault, duration);
  ADD(target->totals.cow_fault_ns, duration);
  __u64 delayed = thread->delayed_ns - thread->fault.delayed_ns;
  thread->loop.turn.account.cow_fault_ns += less(duration, delayed);
}

// The function tier: a copy is a new page that do_wp_page puts in place of an old one. Only
// writes to protected pages come this way.

static __always_inline void enter_huge_fault(struct vm_fault* details) {
  struct thread* thread = server_thread();
  if (thread) open_fault(thread);
}

static __always_inline void leave_huge_fault(__u32 result) {
  if (!(result & bpf_core_enum_value(enum vm_fault_reason, VM_FAULT_FALLBACK))) return;
  struct thread* thread = undecided_thread();
  if (thread) count_split(thread);
}

static __always_inline void enter_base_fault(struct vm_fault* details) {
  struct thread* thread = server_thread();
  if (!thread) return;
  // A split goes on as a fault on one base page, and its time belongs to that fault.
  if (thread->fault.stage != FAULT_OPEN || thread->fault.serial != fault_serial()) {
    open_fault(thread);
  }
  thread->fault.details = details;
  bpf_core_read(&thread->fault.old_entry, sizeof(thread->fault.old_entry), &details->orig_pte);
}

static __always_inline void leave_base_fault(long unused) {
  struct thread* thread = undecided_thread();
  if (thread) {
    struct vm_fault* details = thread->fault.details;
    __u64 entry = 0;
    bool known = bpf_probe_read_kernel(&entry, sizeof(entry), BPF_CORE_READ(details, pte)) == 0;
    bool replaced = known && ((entry ^ thread->fault.old_entry) & PAGE_FRAME_BITS);
    // The zero page has no `page`.
    if (replaced && BPF_CORE_READ(details, page)) count_copy(thread, 0);
  }
  close_fault();
}

ON_ENTRY(split, huge, "do_huge_pmd_wp_page", enter_huge_fault)
ON_RETURN(split, huge, "do_huge_pmd_wp_page", 1, leave_huge_fault)
ON_ENTRY(cow, base, "do_wp_page", enter_base_fault)
ON_RETURN(cow, base, "do_wp_page", 1, leave_base_fault)

// The tracepoint tier: a copy is a page for user data, allocated inside a write fault. These run
// on every fault of the host, so the agent attaches them only around saves.

static __always_inline int enter_fault(__u64 error_code) {
  if (!is_protection_fault(error_code)) return 0;
  struct thread* thread = server_thread();
  if (!thread) return 0;
  if (thread->fault.serial_at_fork) {
    COUNT_LOSS(unseen_faults, fault_serial() - thread->fault.serial_at_fork);
    thread->fault.serial_at_fork = 0;
  }
  open_fault(thread);
  return 0;
}

SEC("raw_tp/page_fault_user")
int BPF_PROG(cow_tracepoint_user, __u64 address, void* registers, __u64 error_code) {
  return enter_fault(error_code);
}

// As when read() fills a buffer that the child shares.
SEC("raw_tp/page_fault_kernel")
int BPF_PROG(cow_tracepoint_kernel, __u64 address, void* registers, __u64 error_code) {
  return enter_fault(error_code);
}

SEC("raw_tp/mm_page_alloc")
int BPF_PROG(cow_tracepoint_allocate, void* page, __u32 order, __u32 flags) {
  if (!page || !is_for_user_data(flags)) return 0;
  struct thread* thread = undecided_thread();
  struct cowbell_globals* all = the_globals();
  if (!thread || !all) return 0;
  if (replaces_zero_page(flags, order, all->page_size)) {
    thread->fault.stage = FAULT_ZEROED;
  } else {
    count_copy(thread, order);
  }
  return 0;
}

// No tracepoint marks the end of a fault, but the count of minor faults is taken there.
SEC("perf_event")
int cow_perf_event_done(void* context) {
  close_fault();
  return 0;
}

// Nor does one mark a split. But a copy flushes the TLB after it allocates, and taking a page back
// flushes nothing: only a split flushes first.
SEC("raw_tp/tlb_flush")
int BPF_PROG(split_tracepoint_flush, int reason) {
  if (reason != bpf_core_enum_value(enum tlb_flush_reason, TLB_LOCAL_MM_SHOOTDOWN)) return 0;
  struct thread* thread = undecided_thread();
  if (thread && !thread->fault.split) count_split(thread);
  return 0;
}
