// How many huge pages were rebuilt, and what did that copy while a child shared the old pages?
// The work is done by khugepaged or by whoever asked, so the address space names the target.

#include "probes/common/maps.h"

// By collapsing thread: how many pages of its range are empty, and so cleared instead of copied.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, __u32);
} empty_pages SEC(".maps");

SEC("raw_tp/mm_collapse_huge_page_isolate")
int BPF_PROG(collapse_isolated, void* page, __u32 empty) {
  insert(&empty_pages, current_tid(), &empty);
  return 0;
}

static __always_inline __u32 take_empty_pages(void) {
  __u32 tid = current_tid();
  __u32* found = bpf_map_lookup_elem(&empty_pages, &tid);
  if (!found) return 0;
  __u32 empty = *found;
  bpf_map_delete_elem(&empty_pages, &tid);
  return empty;
}

SEC("raw_tp/mm_collapse_huge_page")
int BPF_PROG(collapse_done, struct mm_struct* space, int isolated, int status) {
  __u32 empty = take_empty_pages();
  if (status != bpf_core_enum_value(enum scan_result, SCAN_SUCCEED)) return 0;
  __u32 pid = BPF_CORE_READ(space, owner, tgid);
  struct cowbell_process* server = bpf_map_lookup_elem(&processes, &pid);
  if (!server || server->parent) return 0;
  struct cowbell_counters* target = counters_of(server->target);
  struct cowbell_globals* all = the_globals();
  if (!target || !all) return 0;

  ADD(target->thp_collapses, 1);
  if (server->living_children <= 0) return 0;
  __u64 pages = all->page_size / sizeof(__u64);
  // Kernels that also collapse into smaller sizes pass the size as a fourth argument.
  if (bpf_core_field_exists(((struct trace_event_raw_mm_collapse_huge_page*)0)->order)) {
    pages = 1ULL << *(volatile __u64*)&ctx[3];
  }
  if (pages > empty) ADD(target->totals.collapse_copied_bytes, (pages - empty) * all->page_size);
  return 0;
}
