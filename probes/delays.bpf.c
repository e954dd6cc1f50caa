// What held a server's thread up: reclaim, compaction, or the wait for a CPU?

#include "probes/common/report.h"

static __always_inline int begin_reclaim(void) {
  struct thread* thread = server_thread();
  if (!thread) return 0;
  thread->reclaim.off_cpu_ns = thread->off_cpu_ns;
  thread->reclaim.started_ns = bpf_ktime_get_ns();
  return 0;
}

static __always_inline int end_reclaim(enum cowbell_delay delay) {
  struct thread* thread = tracked_thread();
  if (!thread || !thread->reclaim.started_ns) return 0;
  __u64 now = bpf_ktime_get_ns();
  __u64 duration = now - thread->reclaim.started_ns;
  thread->reclaim.started_ns = 0;
  thread->delayed_ns += duration;
  thread->reclaim_cpu_ns += less(duration, thread->off_cpu_ns - thread->reclaim.off_cpu_ns);
  if (thread->is_command_thread && account_delay(thread, delay, duration)) {
    report_delay(thread, delay, COWBELL_FILE_OTHER, now, duration);
  }
  return 0;
}

#define SPAN(name, tracepoint, delay)                                                          \
  SEC("raw_tp/" tracepoint "_begin") int name##_begin(void* words) { return begin_reclaim(); } \
  SEC("raw_tp/" tracepoint "_end") int name##_end(void* words) { return end_reclaim(delay); }

SPAN(reclaim_host, "mm_vmscan_direct_reclaim", COWBELL_DELAY_RECLAIM)
SPAN(reclaim_cgroup, "mm_vmscan_memcg_reclaim", COWBELL_DELAY_RECLAIM)
SPAN(compaction, "mm_compaction", COWBELL_DELAY_COMPACTION)

// The scheduler's own total of the time that `task` was runnable but not running. It adds the
// latest wait only after the tracepoint.
static __always_inline __u64 run_delay_on_arrival(struct task_struct* task) {
  __u64 total = BPF_CORE_READ(task, sched_info.run_delay);
  __u64 queued = BPF_CORE_READ(task, sched_info.last_queued);
  return queued ? total + less(BPF_CORE_READ(task, se.cfs_rq, rq, clock), queued) : total;
}

static __always_inline void arrive(struct thread* thread, struct task_struct* task) {
  __u64 now = bpf_ktime_get_ns();
  __u64 away = now - thread->switched_out_ns;
  thread->switched_out_ns = 0;
  thread->off_cpu_ns += away;
  if (!thread->is_command_thread) return;

  __u64 waited = less(run_delay_on_arrival(task), thread->run_delay_ns);
  if (waited > away) waited = away;
  if (!thread->reclaim.started_ns) thread->delayed_ns += waited;
  if (account_delay(thread, COWBELL_DELAY_CPU_WAIT, waited)) {
    report_delay(thread, COWBELL_DELAY_CPU_WAIT, COWBELL_FILE_OTHER, now, waited);
  }
}

SEC("raw_tp/sched_switch")
int BPF_PROG(cpu_wait_switch, bool preempted, struct task_struct* previous,
             struct task_struct* next) {
  struct thread* leaving = server_thread();
  if (leaving) {
    leaving->switched_out_ns = bpf_ktime_get_ns();
    leaving->run_delay_ns = current_task()->sched_info.run_delay;
  }
  __u32 tid = BPF_CORE_READ(next, pid);
  struct thread* arriving = bpf_map_lookup_elem(&threads, &tid);
  if (arriving && arriving->switched_out_ns) arrive(arriving, next);
  return 0;
}
