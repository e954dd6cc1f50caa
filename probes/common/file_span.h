#pragma once

// A sync from start to end, whichever mechanism sees the two.

#include <linux/fs.h>

#include "probes/common/architecture.h"
#include "probes/common/report.h"

enum { LONGEST_SUFFIX = 9 };

static __always_inline bool ends_with(const char* tail, const char* suffix, int length) {
  char differences = 0;
  for (int i = 0; i < length; i++) differences |= tail[LONGEST_SUFFIX - length + i] ^ suffix[i];
  return differences == 0;
}
#define ENDS_WITH(tail, suffix) ends_with(tail, suffix, sizeof(suffix) - 1)

// Servers write under temporary names, which end alike whatever the configured names are.
static __always_inline enum cowbell_file kind_of(struct file* file) {
  struct dentry* entry = BPF_CORE_READ(file, f_path.dentry);
  const unsigned char* name = BPF_CORE_READ(entry, d_name.name);
  __u32 length = BPF_CORE_READ(entry, d_name.len);
  char tail[LONGEST_SUFFIX] = {};
  // A shorter name lies inside its dentry, so the bytes before it can be read too.
  bpf_probe_read_kernel(tail, sizeof(tail), name + length - sizeof(tail));
  if (length < 4) return COWBELL_FILE_OTHER;
  if (ENDS_WITH(tail, ".aof")) return COWBELL_FILE_AOF;
  if (length >= 9 && (ENDS_WITH(tail, ".manifest") || ENDS_WITH(tail, ".base.rdb"))) {
    return COWBELL_FILE_AOF;
  }
  return ENDS_WITH(tail, ".rdb") ? COWBELL_FILE_RDB : COWBELL_FILE_OTHER;
}

static __always_inline bool range_sync_waits(__u64 flags) {
  return flags & (SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER);
}

// `registers` are those of a system call.
static __always_inline bool is_waiting_sync(long number, const void* registers) {
  if (number != __NR_sync_file_range) return is_sync(number);
  return range_sync_waits(syscall_argument(registers, FOURTH_ARGUMENT));
}

static __always_inline void end_sync_at(struct thread* thread, __u64 ended_ns) {
  if (!thread->sync.started_ns) return;
  __u64 duration = less(ended_ns, thread->sync.started_ns);
  thread->sync.started_ns = 0;
  __u32 tid = current_tid();
  bpf_map_delete_elem(&syncs, &tid);

  struct cowbell_counters* target = counters_of(thread->target);
  __u64 kind = thread->sync.kind;
  if (!target || kind >= COWBELL_FILE_KINDS) return;
  observe(&target->sync[kind], duration);
  ADD(target->totals.syncs, 1);
  ADD(target->totals.sync_ns, duration);
  thread->loop.turn.account.sync_ns += duration;
}

static __always_inline void end_sync(long unused) {
  struct thread* thread = tracked_thread();
  if (thread) end_sync_at(thread, bpf_ktime_get_ns());
}

// The thread has gone on to something else, so a sync that is still open has returned unseen.
static __always_inline void end_unseen_sync(struct thread* thread) {
  if (!thread->sync.started_ns) return;
  if (!thread->sync.inferred) COUNT_LOSS(lost_returns, 1);
  end_sync_at(thread, thread->sync.seen_ns);
}

static __always_inline void open_sync(struct thread* thread, __u32 descriptor, bool inferred) {
  end_unseen_sync(thread);
  struct file* file = file_of(descriptor);
  struct cowbell_counters* target = counters_of(thread->target);
  if (!file || !target) return;
  ADD(target->syncs_begun, 1);
  thread->sync.kind = kind_of(file);
  thread->sync.inferred = inferred;
  thread->sync.writes = current_task()->ioac.syscw;
  thread->sync.started_ns = thread->sync.seen_ns = bpf_ktime_get_ns();
  struct cowbell_sync sync = {.started_ns = thread->sync.started_ns, .target = thread->target};
  insert(&syncs, current_tid(), &sync);
}

static __always_inline void begin_sync(__u32 descriptor) {
  struct cowbell_process* process = current_process();
  struct thread* thread = process ? track_thread(process) : NULL;
  if (thread) open_sync(thread, descriptor, false);
}

// What the scheduler sees of a thread's syncs. It closes one whose return was lost, and times one
// that no probe saw begin from its first sleep to its last waking.
static __always_inline void follow_sync(struct thread* thread, struct call call, bool sleeps) {
  // A return probe on x86 makes this call.
  const long uretprobe = 335;
  if (call.number < 0 || call.number == uretprobe) return;
  if (!is_sync(call.number)) return end_unseen_sync(thread);
  if (thread->sync.writes != current_task()->ioac.syscw) end_unseen_sync(thread);
  if (thread->sync.started_ns) {
    thread->sync.seen_ns = bpf_ktime_get_ns();
  } else if (sleeps && is_waiting_sync(call.number, user_registers())) {
    open_sync(thread, call.first_argument, true);
  }
}
