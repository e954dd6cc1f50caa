// Where does a server's thread spend its time, and when does its event loop fail to come round?
// The scheduler's switches and ticks tell, and no other process pays for a system call or a fault.

#include "probes/common/file_span.h"
#include "probes/common/io_threads.h"
#include "probes/common/turn_samples.h"
#include "probes/common/turns.h"

// A stall is sampled at every chance at first, and then about this often in each e-fold of its age.
enum { SAMPLES_PER_AGE = 24 };
enum { NOTABLE_WAIT_NS = 500000 };

static __always_inline bool is_worth_a_sample(const struct turn* turn, __u64 unsampled_ns) {
  __u64 age = length_of(&turn->account);
  return age >= stall_threshold() / 2 && unsampled_ns >= age / SAMPLES_PER_AGE;
}

// A thread runs an event loop if it waits in epoll. Valkey's I/O threads poll on behalf of the
// command thread, and have no loop of their own.
static __always_inline void adopt_epoll(struct thread* thread, __u32 descriptor) {
  struct eventpoll* epoll = epoll_of(descriptor);
  if (epoll == thread->loop.epoll) return;
  if (!thread->is_command_thread) {
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    struct thread* first = bpf_map_lookup_elem(&threads, &pid);
    if (!first || !first->loop.epoll || first->loop.epoll == epoll) return;
  }
  thread->loop.epoll = epoll;
}

static __always_inline enum cowbell_state state_on_leaving(bool preempted) {
  struct task_struct* task = current_task();
  __u32 state = task->__state;
  if (preempted || state == 0) return COWBELL_STATE_CPU_WAIT;
  if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN)) return COWBELL_STATE_STOPPED;
  bool frozen =
      bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD_PROBED(task, frozen) != 0;
  return frozen ? COWBELL_STATE_STOPPED : COWBELL_STATE_BLOCKED;
}

static __always_inline bool is_throttled(void) {
  struct cfs_rq* queue = current_task()->se.cfs_rq;
  return bpf_core_field_exists(queue->throttle_count) && queue->throttle_count > 0;
}

// A worker that sleeps until it is given a job keeps nobody waiting.
static __always_inline void leave_as_worker(struct thread* thread, struct call call, bool blocked,
                                            __u64 now) {
  struct cowbell_counters* target = counters_of(thread->target);
  if (target) target->loop.has_io_threads = 1;
  bool rests = blocked && (call.number == __NR_futex || is_epoll_wait(call.number));
  begin_turn(&thread->loop, current_task(), rests ? 0 : now);
  thread->io.in_call = is_on_file(call.number);
}

static __always_inline void leave(void* context, struct thread* thread, bool preempted) {
  __u64 now = bpf_ktime_get_ns();
  struct call call = current_call();
  enum cowbell_state state = state_on_leaving(preempted);
  thread->switched_out_ns = now;
  thread->run_delay_ns = current_task()->sched_info.run_delay;
  follow_sync(thread, call, state == COWBELL_STATE_BLOCKED);
  if (thread->in_child) return;
  if (current_task()->flags & PF_EXITING) return end_loop(thread);
  if (thread->fork.started_ns && call.number >= 0 && !is_fork(call.number)) {
    thread->fork.started_ns = 0;
    COUNT_LOSS(lost_returns, 1);
  }

  struct event_loop* loop = &thread->loop;
  bool was_in_epoll_wait = loop->in_epoll_wait;
  loop->in_epoll_wait = is_epoll_wait(call.number);
  if (loop->in_epoll_wait) adopt_epoll(thread, call.first_argument);
  thread->io.is_worker = !loop->epoll && !thread->is_command_thread && is_io_thread();
  if (!loop->epoll && !thread->io.is_worker) return;
  if (loop->epoll && !thread->is_command_thread) show_io_progress(thread, now);
  if (thread->io.is_worker) {
    leave_as_worker(thread, call, state == COWBELL_STATE_BLOCKED, now);
  } else if (!loop->in_epoll_wait) {
    look(thread, call, now, 0);
  } else if (state == COWBELL_STATE_BLOCKED) {
    come_back(thread, now);
  } else if (was_in_epoll_wait && loop->turn.started_ns &&
             current_task()->ioac.syscr == loop->turn.first_read &&
             now - loop->looked_ns < NOTABLE_WAIT_NS) {
    // It has lost the CPU again, or been stopped, before it could leave the call.
    add_running(loop, now - loop->looked_ns);
  } else {
    come_back(thread, now);
    begin_turn(loop, current_task(), now);
  }
  loop->state = state;
  loop->throttled = state == COWBELL_STATE_CPU_WAIT && is_throttled();
  if (state == COWBELL_STATE_BLOCKED && loop->turn.started_ns) {
    struct cowbell_turn_sample* sample = take_sample(context, call, true, true);
    __u32 tid = current_tid();
    loop->parked = sample && bpf_map_update_elem(&parked, &tid, sample, BPF_ANY) == 0;
    if (!loop->parked) COUNT_LOSS(lost_samples, 1);
  }
  show_loop(thread, state);
}

// The scheduler's own total of the time that `task` was runnable but not running. It adds the
// latest wait only after the tracepoint.
static __always_inline __u64 run_delay_on_arrival(struct task_struct* task) {
  __u64 total = BPF_CORE_READ(task, sched_info.run_delay);
  __u64 queued = BPF_CORE_READ(task, sched_info.last_queued);
  return queued ? total + less(BPF_CORE_READ(task, se.cfs_rq, rq, clock), queued) : total;
}

// A task that has lately kept this CPU for long. A shorter run goes to the next slot, since a
// thread may have begun to wait only after the longer one.
enum { LONG_RUNS = 4 };
struct long_run {
  __u64 ended_ns;
  __u64 ns;
  __u32 pid;  // As the agent sees it. If that is 0, so is the name.
  char name[16];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, LONG_RUNS);
  __type(key, __u32);
  __type(value, struct long_run);
} long_runs SEC(".maps");

static __always_inline struct long_run* this_cpus_long_run(__u32 slot) {
  return bpf_map_lookup_elem(&long_runs, &slot);
}

// A run keeps its slot from shorter ones for as long again as it lasted.
static __always_inline struct long_run* slot_for_run(__u64 ns, __u64 now) {
  for (__u32 slot = 0; slot < LONG_RUNS; ++slot) {
    struct long_run* run = this_cpus_long_run(slot);
    if (run && (ns >= run->ns || now - run->ended_ns >= run->ns)) return run;
  }
  return NULL;
}

// How long the current task has had the CPU, as of the latest switch or tick.
static __always_inline __u64 current_run_ns(void) {
  struct task_struct* task = current_task();
  return less(task->se.cfs_rq->rq->clock, task->sched_info.last_arrival);
}

// The current task is leaving the CPU.
static __always_inline void note_long_run(void) {
  struct task_struct* task = current_task();
  __u64 ran = current_run_ns();
  if (ran < NOTABLE_WAIT_NS) return;
  __u64 now = bpf_ktime_get_ns();
  struct long_run* run = slot_for_run(ran, now);
  struct cowbell_globals* all = the_globals();
  if (!run || !all) return;
  *run = (struct long_run){
      .ended_ns = now,
      .ns = ran,
      .pid = pid_at_level(BPF_CORE_READ(task, group_leader, thread_pid), all->pid_namespace_level)};
  if (run->pid) bpf_get_current_comm(run->name, sizeof(run->name));
}

static __always_inline void note_rival(struct cowbell_account* account, __u64 waiting_since_ns) {
  for (__u32 slot = 0; slot < LONG_RUNS; ++slot) {
    struct long_run* run = this_cpus_long_run(slot);
    if (!run) return;
    __u64 kept = less(run->ended_ns, waiting_since_ns);
    if (kept > run->ns) kept = run->ns;
    if (kept < NOTABLE_WAIT_NS || kept <= account->rival_ns) continue;
    account->rival_ns = kept;
    account->rival_pid = run->pid;
    __builtin_memcpy(account->rival_name, run->name, sizeof(run->name));
  }
}

static __always_inline void unpark(struct event_loop* loop, __u32 tid, __u64 blocked) {
  struct turn* turn = &loop->turn;
  loop->parked = false;
  turn->unsampled_blocked_ns += blocked;
  struct cowbell_turn_sample* sample = bpf_map_lookup_elem(&parked, &tid);
  if (sample && is_worth_a_sample(turn, turn->unsampled_blocked_ns)) {
    send_sample(sample, turn->started_ns, turn->unsampled_blocked_ns);
    turn->unsampled_blocked_ns = 0;
  }
  bpf_map_delete_elem(&parked, &tid);
}

static __always_inline void arrive(struct thread* thread, struct task_struct* task, __u32 tid,
                                   __u64 now) {
  __u64 away = less(now, thread->switched_out_ns);
  thread->switched_out_ns = 0;
  // If this is caught up on, a span may have begun since.
  if (thread->fork.started_ns < now && thread->reclaim.started_ns < now) thread->off_cpu_ns += away;
  if (thread->sync.seen_ns < now) thread->sync.seen_ns = now;
  struct event_loop* loop = &thread->loop;
  if (!loop->epoll && !thread->io.is_worker) return;

  __u64 waited = less(run_delay_on_arrival(task), thread->run_delay_ns);
  if (waited > away || loop->state == COWBELL_STATE_CPU_WAIT) waited = away;
  if (!thread->reclaim.started_ns) thread->delayed_ns += waited;
  struct cowbell_account* account = &loop->turn.account;
  if (!loop->turn.started_ns) {
    begin_turn(loop, task, now - waited);
  } else {
    bool stopped = loop->state == COWBELL_STATE_STOPPED;
    *(stopped ? &account->stopped_ns : &account->blocked_ns) += away - waited;
  }
  account->cpu_wait_ns += waited;
  if (loop->throttled) account->throttled_ns += waited;
  if (waited >= NOTABLE_WAIT_NS) note_rival(account, now - waited);
  if (loop->parked) unpark(loop, tid, away - waited);
  if (!loop->epoll) {
    if (length_of(account) >= stall_threshold()) report_stall(thread, task, now);
    loop->turn.started_ns = 0;
    return;
  }

  if (loop->in_epoll_wait) {
    expect_first_read(loop, task);
  } else if (!loop->head.item) {
    read_head(loop->epoll, &loop->head);
  }
  if (!has_waiters(loop)) loop->turn.quiet_waiting_ns += waited;
  loop->looked_ns = now;
  loop->stolen_ns = stolen_from_cpu_of(task);
  show_loop(thread, COWBELL_STATE_RUNNING);
}

// The kernel does not run a probe at every switch. If the current thread still seems to be away,
// the scheduler's own account tells when it came back.
static __always_inline void catch_up(struct thread* thread) {
  if (!thread->switched_out_ns) return;
  arrive(thread, current_task(), current_tid(), less(bpf_ktime_get_ns(), current_run_ns()));
}

SEC("raw_tp/sched_switch")
int BPF_PROG(scheduler_switch, bool preempted, struct task_struct* previous,
             struct task_struct* next) {
  // The idle task, whose pid is 0, is at one end of most switches.
  struct cowbell_process* process = current_tid() ? current_process() : NULL;
  struct thread* leaving = process ? track_thread(process) : NULL;
  if (leaving) {
    catch_up(leaving);
    leave(ctx, leaving, preempted);
  }
  if (current_tid()) note_long_run();
  __u32 tid = BPF_CORE_READ(next, pid);
  struct thread* arriving = tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
  if (!arriving) return 0;
  if (arriving->switched_out_ns) {
    arrive(arriving, next, tid, bpf_ktime_get_ns());
  } else {
    // It left the CPU unwatched, so the agent has let its process go.
    bpf_map_delete_elem(&threads, &tid);
  }
  return 0;
}

static __always_inline void announce_quiet_turn(struct thread* thread, __u64 now) {
  struct turn* turn = &thread->loop.turn;
  if (!thread->is_command_thread || thread->loop.head.item || turn->announced) return;
  if (length_of(&turn->account) < stall_threshold() / 2) return;
  turn->announced = true;
  struct cowbell_event* event = new_event(COWBELL_EVENT_QUIET_TURN, thread->target, now, 0);
  if (event) bpf_ringbuf_submit(event, 0);
}

// Every timer comes this way. The tick is the one that has just added to the thread's CPU time.
SEC("raw_tp/hrtimer_expire_exit")
int BPF_PROG(scheduler_tick) {
  struct thread* thread = current_tid() ? server_thread() : NULL;
  struct task_struct* task = current_task();
  if (!thread || (task->flags & PF_EXITING)) return 0;
  struct event_loop* loop = &thread->loop;
  bool in_kernel = task->stime != loop->kernel_ns;
  __u64 stolen_ns = stolen_from_cpu_of(task);
  if (!in_kernel && task->utime == loop->user_ns && stolen_ns == loop->stolen_ns) return 0;
  catch_up(thread);
  __u64 now = bpf_ktime_get_ns();
  __u64 stolen = less(stolen_ns, loop->stolen_ns);
  if (stolen > now - loop->looked_ns) stolen = now - loop->looked_ns;
  loop->kernel_ns = task->stime;
  loop->user_ns = task->utime;
  loop->stolen_ns = stolen_ns;

  struct call call = current_call();
  follow_sync(thread, call, false);
  loop->in_epoll_wait = is_epoll_wait(call.number);
  if (loop->in_epoll_wait) adopt_epoll(thread, call.first_argument);
  if (!loop->epoll) return 0;
  if (!thread->is_command_thread) show_io_progress(thread, now);
  struct turn* turn = &loop->turn;
  if (loop->in_epoll_wait) {
    turn->account.stolen_ns += stolen;
    loop->looked_ns += stolen;
    come_back(thread, now);
    begin_turn(loop, task, now);
    expect_first_read(loop, task);
  } else {
    look(thread, call, now, stolen);
    ++*(in_kernel ? &turn->account.kernel_ticks : &turn->account.user_ticks);
    announce_quiet_turn(thread, now);
    if (is_worth_a_sample(turn, turn->unsampled_running_ns)) {
      struct cowbell_turn_sample* sample = take_sample(ctx, call, in_kernel, false);
      if (sample) send_sample(sample, turn->started_ns, turn->unsampled_running_ns);
      turn->unsampled_running_ns = 0;
    }
  }
  loop->looked_ns = now;
  show_loop(thread, COWBELL_STATE_RUNNING);
  return 0;
}

// Not attached: the agent runs it to name a kernel function, for which /proc/kallsyms would take
// another capability.
SEC("raw_tp")
int BPF_PROG(scheduler_name_address, __u64 address) {
  struct cowbell_globals* all = the_globals();
  if (all) BPF_SNPRINTF(all->symbol, sizeof(all->symbol), "%ps", (void*)address);
  return 0;
}
