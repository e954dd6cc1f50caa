// Which processes are watched? The agent adds servers; this adds their children, and removes both.

#include "probes/common/file_span.h"
#include "probes/common/fork_span.h"
#include "probes/common/turns.h"

// The agent may add a server that is already past its exit tracepoint. Whatever takes that pid
// next must not inherit the entry.
static __always_inline void forget_earlier_owner(__u32 pid) {
  if (bpf_map_lookup_elem(&processes, &pid)) bpf_map_delete_elem(&processes, &pid);
}

// Runs in the parent, before the child can.
SEC("raw_tp/task_newtask")
int BPF_PROG(processes_new_task, struct task_struct* task, __u64 clone_flags) {
  __u32 pid = BPF_CORE_READ(task, pid);
  forget_earlier_owner(pid);

  struct cowbell_process* server = current_process();
  struct cowbell_globals* all = the_globals();
  if (!server || server->parent || (clone_flags & CLONE_VM) || !all) return 0;
  struct cowbell_process child = {
      .target = server->target,
      .parent = bpf_get_current_pid_tgid() >> 32,
      .agent_pid = pid_at_level(BPF_CORE_READ(task, thread_pid), all->pid_namespace_level),
      .born_ns = bpf_ktime_get_ns(),
  };
  struct thread* thread = tracked_thread();
  if (insert(&processes, pid, &child)) ADD(server->living_children, 1);
  if (!thread) return 0;
  thread->fork.child_pid = child.agent_pid;
  if (thread->fork.inferred) end_fork(thread, 1);
  return 0;
}

static __always_inline void report_exit(const struct cowbell_process* child) {
  struct cowbell_process* server = bpf_map_lookup_elem(&processes, &child->parent);
  if (server && server->living_children > 0) ADD(server->living_children, -1);

  struct cowbell_counters* target = counters_of(child->target);
  if (!target) return;
  __u64 now = bpf_ktime_get_ns();
  struct cowbell_event* event =
      new_event(COWBELL_EVENT_CHILD_EXIT, child->target, now, now - child->born_ns);
  if (!event) return;
  event->child_pid = child->agent_pid;
  event->status = current_task()->exit_code;
  event->save.totals = target->totals;
  bpf_ringbuf_submit(event, 0);
}

SEC("raw_tp/sched_process_exit")
int BPF_PROG(processes_exit) {
  __u32 tid = current_tid();
  struct thread* thread = tracked_thread();
  if (thread) {
    end_unseen_sync(thread);
    end_loop(thread);
    bpf_map_delete_elem(&threads, &tid);
  }

  struct cowbell_process* process = current_process();
  if (!process || current_task()->signal->live.counter != 0) return 0;
  struct cowbell_process ended = *process;
  __u32 pid = bpf_get_current_pid_tgid() >> 32;
  // Several threads may find that none is left. One of them succeeds in deleting.
  if (bpf_map_delete_elem(&processes, &pid) == 0 && ended.parent) report_exit(&ended);
  return 0;
}

// Not attached: an agent in a pid namespace runs it, to learn the host's pid for a pidfd it holds.
SEC("raw_tp")
int BPF_PROG(processes_host_pid, __u32 pidfd) {
  struct cowbell_globals* all = the_globals();
  struct file* file = file_of(pidfd);
  if (!all || !file) return 0;
  all->pid_namespace_level = current_task()->thread_pid->level;
  // Linux 6.9 moved it from the file to the inode.
  struct pid* pid = BPF_CORE_READ(file, f_inode, i_private);
  if (!pid) pid = BPF_CORE_READ(file, private_data);
  return pid_at_level(pid, 0);
}
