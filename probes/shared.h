#pragma once

// The layout of the maps and events that the probes share with the agent. This is C and C++.

#include <linux/types.h>

enum { COWBELL_BUCKETS = 25 };

enum cowbell_file { COWBELL_FILE_AOF, COWBELL_FILE_RDB, COWBELL_FILE_OTHER, COWBELL_FILE_KINDS };

// A uprobe's cookie is the number of its system call, and these.
#define COWBELL_SITE_AFTER (1ULL << 32)
#define COWBELL_SITE_FUNCTION (1ULL << 33)

// The only entry of the `globals` map.
struct cowbell_globals {
  // Set by the agent.
  __u64 stall_ns;
  __u64 page_size;
  __u64 pid_namespace_level;  // The agent's; 0 is the host's.

  __u64 lost_events;
  __u64 lost_samples;
  __u64 lost_returns;
  __u64 unseen_faults;
  __u64 full_maps;

  char symbol[128];  // What scheduler_name_address found.
};

// In `processes`, by the pid that the host's namespace gives it: a server, or a child of one.
struct cowbell_process {
  __u32 target;
  __u32 parent;     // 0 for a server.
  __u32 agent_pid;  // As the agent sees it.
  __s32 living_children;
  __u64 born_ns;  // For a server, when the agent began to watch it.
};

// In `syncs`, by thread.
struct cowbell_sync {
  __u64 started_ns;
  __u64 target;
};

struct cowbell_histogram {
  __u64 buckets[COWBELL_BUCKETS];
  __u64 sum_ns;
};

struct cowbell_totals {
  __u64 cow_faults;
  __u64 cow_copied_bytes;
  __u64 cow_fault_ns;
  __u64 collapse_copied_bytes;
  __u64 thp_splits;
  __u64 syncs;
  __u64 sync_ns;
};

enum cowbell_state {
  COWBELL_STATE_RUNNING,
  COWBELL_STATE_CPU_WAIT,
  COWBELL_STATE_BLOCKED,
  COWBELL_STATE_STOPPED,
};

// What the command thread is doing now.
struct cowbell_loop {
  __u64 seen;             // 1 once the thread has been seen to wait for clients.
  __u64 turn_started_ns;  // 0 while it waits for clients.
  __u64 state;            // A cowbell_state.
  __u64 has_waiters;      // 1 if a client waits for this turn to end.
  __u64 turns_ns;         // The least that its finished turns can have taken, in all.
  // Set by its I/O threads.
  __u64 has_io_threads;
  __u64 io_wrote_ns;  // When one was last found to have written.
  // When one was last found to have read without writing, or the agent's own reply to be late.
  __u64 request_waited_ns;
};

// In `counters`, by target. But for `loop` they only grow, so reading them loses nothing.
struct cowbell_counters {
  struct cowbell_totals totals;
  __u64 thp_collapses;
  __u64 syncs_begun;
  struct cowbell_loop loop;
  struct cowbell_histogram fork;
  struct cowbell_histogram page_table_copy;
  struct cowbell_histogram cow_fault;
  struct cowbell_histogram sync[COWBELL_FILE_KINDS];
};

// Where the time of one turn of an event loop went.
struct cowbell_account {
  // These five add up to the turn.
  __u64 running_ns;
  __u64 cpu_wait_ns;
  __u64 blocked_ns;
  __u64 stopped_ns;
  __u64 stolen_ns;

  __u64 throttled_ns;  // Part of cpu_wait_ns.
  __u64 fork_ns;
  __u64 cow_fault_ns;
  __u64 reclaim_ns;
  __u64 compaction_ns;
  __u64 sync_ns;
  __u32 user_ticks;
  __u32 kernel_ticks;
  __u32 reads;
  __u32 major_faults;

  // The task that kept the CPU from the thread for longest, if the agent can see it.
  __u64 rival_ns;
  __u32 rival_pid;
  char rival_name[16];
};

enum cowbell_event_type {
  COWBELL_EVENT_FORK_BEGUN,
  COWBELL_EVENT_FORK,
  COWBELL_EVENT_CHILD_EXIT,
  COWBELL_EVENT_QUIET_TURN,
  COWBELL_EVENT_STALL,
};

struct cowbell_event {
  __u32 target;
  __u32 child_pid;
  __s32 status;  // A fork's errno, or a child's wait status.
  __u8 type;
  __u8 on_command_thread;
  __u64 ended_ns;
  __u64 duration_ns;
  union {
    struct {
      __u64 page_table_copy_ns;
      __u64 reclaim_ns;
      __u64 off_cpu_ns;
      __u64 page_table_bytes;
      struct cowbell_totals totals;
    } save;
    struct {
      __u64 turn;  // With `thread`, what its samples are marked with.
      __u32 thread;
      char thread_name[16];
      __u8 on_worker;  // An I/O thread that has no loop of its own.
      __u8 in_call;    // The worker was reading or writing as it left the CPU.
      struct cowbell_account account;
    } stall;
  };
};
