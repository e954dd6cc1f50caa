#pragma once

// A sync or a write from start to end, whichever mechanism sees the two.

#include <linux/fs.h>
#include <linux/stat.h>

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

static __always_inline bool range_sync_waits(const void* registers) {
  return syscall_argument(registers, FOURTH_ARGUMENT) &
         (SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER);
}

// This and begin_write() return the thread if the call is being timed.
static __always_inline struct thread* begin_sync(const void* registers) {
  struct cowbell_process* process = current_process();
  if (!process) return NULL;
  struct file* file = file_of(syscall_argument(registers, FIRST_ARGUMENT));
  struct thread* thread = file ? track_thread(process) : NULL;
  if (!thread) return NULL;
  thread->file.kind = kind_of(file);
  thread->file.started_ns = bpf_ktime_get_ns();
  struct cowbell_sync sync = {.started_ns = thread->file.started_ns, .target = thread->target};
  insert(&syncs, current_tid(), &sync);
  return thread;
}

static __always_inline void end_sync(struct thread* thread) {
  if (!thread->file.started_ns) return;
  __u64 now = bpf_ktime_get_ns();
  __u64 duration = now - thread->file.started_ns;
  thread->file.started_ns = 0;
  __u32 tid = current_tid();
  bpf_map_delete_elem(&syncs, &tid);

  struct cowbell_counters* target = counters_of(thread->target);
  if (!target) return;
  __u64 kind = thread->file.kind;
  if (kind >= COWBELL_FILE_KINDS) return;
  observe(&target->sync[kind], duration);
  ADD(target->totals.syncs, 1);
  ADD(target->totals.sync_ns, duration);
  if (account_delay(thread, COWBELL_DELAY_SYNC, duration)) {
    report_delay(thread, COWBELL_DELAY_SYNC, kind, now, duration);
  }
}

// Every reply to a client comes this way, so sockets are turned back before anything is stored.
static __always_inline struct thread* begin_write(const void* registers) {
  struct cowbell_process* process = current_process();
  if (!process) return NULL;
  __u32 descriptor = syscall_argument(registers, FIRST_ARGUMENT);
  struct file* file = file_of(descriptor);
  if (!file || !S_ISREG(BPF_CORE_READ(file, f_inode, i_mode))) return NULL;
  struct thread* thread = track_thread(process);
  if (!thread) return NULL;
  thread->file.descriptor = descriptor;
  thread->file.started_ns = bpf_ktime_get_ns();
  return thread;
}

static __always_inline void end_write(struct thread* thread) {
  if (!thread->file.started_ns) return;
  __u64 now = bpf_ktime_get_ns();
  __u64 duration = now - thread->file.started_ns;
  thread->file.started_ns = 0;
  if (!account_delay(thread, COWBELL_DELAY_WRITE, duration)) return;
  struct file* file = file_of(thread->file.descriptor);
  report_delay(thread, COWBELL_DELAY_WRITE, file ? kind_of(file) : COWBELL_FILE_OTHER, now,
               duration);
}
