#pragma once

// The layout of the maps and events that the probes share with the agent. This is C and C++.

#include <linux/types.h>

enum { COWBELL_BUCKETS = 25 };

enum cowbell_file { COWBELL_FILE_AOF, COWBELL_FILE_RDB, COWBELL_FILE_OTHER, COWBELL_FILE_KINDS };

enum cowbell_delay {
  COWBELL_DELAY_SYNC,
  COWBELL_DELAY_WRITE,
  COWBELL_DELAY_RECLAIM,
  COWBELL_DELAY_COMPACTION,
  COWBELL_DELAY_CPU_WAIT,
  COWBELL_DELAY_KINDS,
};

// What the one pair of system call tracepoints can time.
enum cowbell_call { COWBELL_CALL_FORK = 1, COWBELL_CALL_SYNC = 2, COWBELL_CALL_WRITE = 4 };

// The only entry of the `globals` map.
struct cowbell_globals {
  // Set by the agent.
  __u64 slow_ns;
  __u64 page_size;
  __u64 traced_calls;         // A set of cowbell_call.
  __u64 pid_namespace_level;  // The agent's; 0 is the host's.

  __u64 traced_calls_in_flight;
  __u64 lost_events;
  __u64 full_maps;
};

// In `processes`, by the pid that the host's namespace gives it: a server, or a child of one.
struct cowbell_process {
  __u32 target;
  __u32 parent;     // 0 for a server.
  __u32 agent_pid;  // As the agent sees it.
  __s32 living_children;
  __u64 born_ns;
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

// In `counters`, by target. They only grow, so reading them loses nothing.
struct cowbell_counters {
  struct cowbell_totals totals;
  __u64 thp_collapses;
  __u64 command_fork_ns;
  __u64 command_cow_fault_ns;
  __u64 command_delay_ns[COWBELL_DELAY_KINDS];
  struct cowbell_histogram fork;
  struct cowbell_histogram page_table_copy;
  struct cowbell_histogram cow_fault;
  struct cowbell_histogram sync[COWBELL_FILE_KINDS];
};

enum cowbell_event_type { COWBELL_EVENT_FORK, COWBELL_EVENT_CHILD_EXIT, COWBELL_EVENT_DELAY };

struct cowbell_event {
  __u32 target;
  __u32 child_pid;
  __s32 status;  // A fork's errno, or a child's wait status.
  __u8 type;
  __u8 delay;
  __u8 file;
  __u8 on_command_thread;
  __u8 in_child;
  __u64 ended_ns;
  __u64 duration_ns;
  __u64 page_table_copy_ns;
  __u64 reclaim_ns;
  __u64 off_cpu_ns;
  __u64 page_table_bytes;
  struct cowbell_totals totals;
};
