// What held a server's thread up in its search for memory: reclaim, or compaction?

#include "probes/common/report.h"

static __always_inline int begin_reclaim(void) {
  struct thread* thread = server_thread();
  if (!thread) return 0;
  thread->reclaim.off_cpu_ns = thread->off_cpu_ns;
  thread->reclaim.started_ns = bpf_ktime_get_ns();
  return 0;
}

static __always_inline int end_reclaim(bool is_compaction) {
  struct thread* thread = tracked_thread();
  if (!thread || !thread->reclaim.started_ns) return 0;
  __u64 duration = bpf_ktime_get_ns() - thread->reclaim.started_ns;
  thread->reclaim.started_ns = 0;
  thread->delayed_ns += duration;
  thread->reclaim_cpu_ns += less(duration, thread->off_cpu_ns - thread->reclaim.off_cpu_ns);
  struct cowbell_account* account = &thread->loop.turn.account;
  *(is_compaction ? &account->compaction_ns : &account->reclaim_ns) += duration;
  return 0;
}

#define SPAN(name, tracepoint, is_compaction)                                                  \
  SEC("raw_tp/" tracepoint "_begin") int name##_begin(void* words) { return begin_reclaim(); } \
  SEC("raw_tp/" tracepoint "_end") int name##_end(void* words) {                               \
    return end_reclaim(is_compaction);                                                         \
  }

SPAN(reclaim_host, "mm_vmscan_direct_reclaim", false)
SPAN(reclaim_cgroup, "mm_vmscan_memcg_reclaim", false)
SPAN(compaction, "mm_compaction", true)
