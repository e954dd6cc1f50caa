#pragma once

// A turn of an event loop lasts from one call of epoll_wait to the next, and a long one is a stall.
//
// We look at the loop when it leaves or gets a CPU, and at each tick while it runs. A turn that
// begins with a waking is timed exactly. One that begins between two looks is taken to begin
// halfway, and is a stall only if it is long enough without that slack.
//
// While the ready list is empty, a loop that works in short slices looks just like one that is
// stuck. Such quiet time counts only if the turn goes on to keep a client waiting. The agent is
// told of a quiet turn, so that it can be that client.

#include "probes/common/ready_list.h"
#include "probes/common/report.h"

// A turn serves a crowd if it reads this many clients, and spends no longer than this on each.
enum { CROWD = 32, CROWD_NS_EACH = 200000 };
// Ticks come at least this often unless the CPU runs without them (nohz_full).
enum { LONGEST_TICK_NS = 25000000 };

static __always_inline __u64 stall_threshold(void) {
  struct cowbell_globals* all = the_globals();
  return all ? all->stall_ns : ~0ULL;
}

static __always_inline __u64 length_of(const struct cowbell_account* account) {
  return account->running_ns + account->cpu_wait_ns + account->blocked_ns + account->stopped_ns +
         account->stolen_ns;
}

static __always_inline bool has_waiters(const struct event_loop* loop) {
  return loop->head.item || loop->turn.io_thread_waits;
}

// NULL unless this is the command thread.
static __always_inline struct cowbell_loop* shown_loop(const struct thread* thread) {
  struct cowbell_counters* target = counters_of(thread->target);
  return target && thread->is_command_thread ? &target->loop : NULL;
}

static __always_inline void show_loop(const struct thread* thread, enum cowbell_state state) {
  struct cowbell_loop* shown = shown_loop(thread);
  if (!shown) return;
  shown->seen = 1;
  shown->state = state;
  shown->has_waiters = has_waiters(&thread->loop);
  shown->turn_started_ns = thread->loop.turn.started_ns;
}

static __always_inline __u64 stolen_from_cpu_of(struct task_struct* task) {
  struct rq* queue = BPF_CORE_READ(task, se.cfs_rq, rq);
  return bpf_core_field_exists(queue->prev_steal_time) ? BPF_CORE_READ(queue, prev_steal_time) : 0;
}

static __always_inline void begin_turn(struct event_loop* loop, struct task_struct* task,
                                       __u64 started_ns) {
  __builtin_memset(&loop->turn, 0, sizeof(loop->turn));
  loop->turn.started_ns = started_ns;
  loop->turn.first_read = BPF_CORE_READ(task, ioac.syscr);
  loop->turn.first_major_fault = BPF_CORE_READ(task, maj_flt);
}

static __always_inline void add_running(struct event_loop* loop, __u64 ns) {
  loop->turn.account.running_ns += ns;
  loop->turn.unsampled_running_ns += ns;
  *(has_waiters(loop) ? &loop->turn.held_ns : &loop->turn.quiet_running_ns) += ns;
}

// A saturated server takes one long turn after another, and serves all its clients in each.
static __always_inline bool is_steady_crowd(struct event_loop* loop, __u64 ended_ns) {
  const struct cowbell_account* account = &loop->turn.account;
  __u64 running = account->running_ns;
  if (account->reads < CROWD || running > (__u64)account->reads * CROWD_NS_EACH) return false;
  bool follows = less(loop->turn.started_ns, loop->crowded_ended_ns) < 2 * running;
  __u64 usual = follows ? loop->crowded_ns : 0;
  loop->crowded_ns = running > usual ? running : usual - (usual - running) / 8;
  loop->crowded_ended_ns = ended_ns;
  return length_of(account) < 2 * usual;
}

static __always_inline void drop_quiet_time(struct turn* turn) {
  turn->account.running_ns -= less(turn->quiet_running_ns, turn->account.fork_ns);
  turn->account.cpu_wait_ns -= turn->quiet_waiting_ns;
}

static __always_inline void report_stall(const struct thread* thread, struct task_struct* task,
                                         __u64 ended_ns) {
  const struct turn* turn = &thread->loop.turn;
  struct cowbell_event* event =
      new_event(COWBELL_EVENT_STALL, thread->target, ended_ns, length_of(&turn->account));
  if (!event) return;
  event->on_command_thread = thread->is_command_thread;
  event->stall.turn = turn->started_ns;
  event->stall.thread = BPF_CORE_READ(task, pid);
  BPF_CORE_READ_STR_INTO(&event->stall.thread_name, task, comm);
  event->stall.on_worker = !thread->loop.epoll;
  event->stall.in_call = thread->io.in_call;
  event->stall.account = turn->account;
  bpf_ringbuf_submit(event, 0);
}

// Called by the thread itself.
static __always_inline void end_turn(struct thread* thread, __u64 ended_ns) {
  struct turn* turn = &thread->loop.turn;
  if (!turn->started_ns) return;
  struct cowbell_account* account = &turn->account;
  struct task_struct* task = current_task();
  __u64 threshold = stall_threshold();
  account->reads = task->ioac.syscr - turn->first_read;
  account->major_faults = task->maj_flt - turn->first_major_fault;
  if (turn->held_ns < threshold / 2) drop_quiet_time(turn);
  __u64 at_least = less(length_of(account), turn->slack_ns);
  struct cowbell_loop* shown = shown_loop(thread);
  if (shown) shown->turns_ns += at_least;
  if (is_steady_crowd(&thread->loop, ended_ns) || at_least < threshold) return;
  report_stall(thread, task, ended_ns);
}

// The thread has run since the last look, and is in epoll_wait now.
static __always_inline void come_back(struct thread* thread, __u64 now) {
  struct event_loop* loop = &thread->loop;
  __u64 ran = now - loop->looked_ns;
  if (ran > LONGEST_TICK_NS) ran = 0;
  add_running(loop, ran);
  end_turn(thread, loop->looked_ns + ran);
  loop->turn.started_ns = 0;
}

// The thread has run since the last look, less `stolen`, and is not in epoll_wait.
static __always_inline void look(struct thread* thread, struct call call, __u64 now, __u64 stolen) {
  struct event_loop* loop = &thread->loop;
  struct ready_head head;
  read_head(loop->epoll, &head);
  __u64 ran = now - loop->looked_ns - stolen;
  loop->turn.account.stolen_ns += stolen;
  // With nothing on the ready list, only I/O threads can show that requests come and are answered.
  const struct cowbell_loop* shown = loop->head.item || head.item ? NULL : shown_loop(thread);
  if (has_turned(loop, &head, call) || (shown && shown->io_wrote_ns > loop->looked_ns)) {
    __u64 half = (ran > LONGEST_TICK_NS ? 0 : ran) / 2;
    add_running(loop, half);
    loop->turn.slack_ns += half;
    end_turn(thread, loop->looked_ns + stolen + half);
    begin_turn(loop, current_task(), now - half);
    loop->head = head;
    add_running(loop, half);
    loop->turn.slack_ns = half;
  } else {
    add_running(loop, ran);
    // What the turn was expected to read, and has not yet, is still its own.
    if (head.item == loop->head.item) head.read = loop->head.read;
    loop->head = head;
    if (shown && shown->request_waited_ns > loop->turn.started_ns) {
      loop->turn.io_thread_waits = true;
    }
  }
  choose_waiter(loop);
  __u64 reads = current_task()->ioac.syscr;
  if (reads > loop->reads) loop->reads = reads;
}

// A stall that the server did not survive ends where it was last seen.
static __always_inline void end_loop(struct thread* thread) {
  struct event_loop* loop = &thread->loop;
  if (!loop->epoll) return;
  end_turn(thread, loop->looked_ns);
  loop->turn.started_ns = 0;
  loop->epoll = NULL;
  show_loop(thread, COWBELL_STATE_RUNNING);
}
