#pragma once

// The few kernel structures that the probes read. libbpf finds each field's offset in the running
// kernel's BTF, so the build does not depend on the kernel of the machine that builds.

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <stdbool.h>
#include <stddef.h>
// libbpf's headers need those above.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// Macros, which BTF does not describe. They are the same on every architecture.
#define PF_EXITING 0x4
#define PF_MEMALLOC 0x800
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_FROZEN 0x8000
#define GFP_MOVABLE 0x8
#define GFP_ZERO 0x100
#define ERESTARTNOINTR 513
#define TCP_PROTOCOL 6
#define TCP_CONNECTED 1
#define TCP_LISTENING 10

enum scan_result { SCAN_SUCCEED };
enum tlb_flush_reason { TLB_LOCAL_MM_SHOOTDOWN };
enum vm_fault_reason { VM_FAULT_FALLBACK };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
  __u32 len;
  const unsigned char* name;
};
struct dentry {
  struct qstr d_name;
};
struct path {
  struct dentry* dentry;
};
struct inode {
  unsigned short i_mode;
  void* i_private;
};
struct file {
  struct path f_path;
  struct inode* f_inode;
  void* private_data;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};

struct upid {
  int nr;
};
struct pid {
  unsigned int level;
  struct upid numbers[1];
};

typedef struct {
  int counter;
} atomic_t;
typedef struct {
  __s64 counter;
} atomic_long_t;

struct rw_semaphore {
  atomic_long_t count;  // Its lowest bit is set while a writer holds it. Real-time kernels lack it.
};
struct mm_struct {
  atomic_long_t pgtables_bytes;
  struct rw_semaphore mmap_lock;
  struct task_struct* owner;
};
typedef struct {
  __u64 pte;
} pte_t;
struct vm_fault {
  struct page* page;
  pte_t orig_pte;
  pte_t* pte;
};

struct list_head {
  struct list_head* next;
  struct list_head* prev;
};
struct eventpoll {
  struct list_head rdllist;
};
struct epitem {
  struct list_head rdllink;
  struct {
    struct file* file;
  } ffd;
};
struct sock_common {
  unsigned char skc_state;
};
struct sock {
  struct sock_common __sk_common;
  __u16 sk_protocol;
};
struct socket {
  struct sock* sk;
};
struct tcp_sock {
  __u32 rcv_nxt;
  __u32 copied_seq;
  __u32 write_seq;
};

struct rq {
  __u64 clock;
  __u64 prev_steal_time;
};
struct cfs_rq {
  struct rq* rq;
  int throttle_count;
};
struct sched_entity {
  struct cfs_rq* cfs_rq;
};
struct sched_info {
  unsigned long long run_delay;
  unsigned long long last_arrival;
  unsigned long long last_queued;
};
struct signal_struct {
  atomic_t live;
};
struct task_io_accounting {
  __u64 syscr;
  __u64 syscw;
};
struct task_struct {
  unsigned int __state;
  unsigned int flags;
  unsigned int frozen : 1;
  char comm[16];
  __u64 utime;
  __u64 stime;
  struct task_io_accounting ioac;
  struct task_struct* group_leader;
  int pid;
  int tgid;
  int exit_code;
  unsigned long min_flt;
  unsigned long maj_flt;
  struct sched_entity se;
  struct sched_info sched_info;
  struct mm_struct* mm;
  struct pid* thread_pid;
  struct files_struct* files;
  struct signal_struct* signal;
};

// arm64's. Its system call number lies outside the registers that user space knows.
struct pt_regs___whole {
  __s32 syscallno;
  __u64 orig_x0;
};

struct kernel_clone_args {
  __u64 flags;
};
struct trace_event_raw_mm_collapse_huge_page {
  unsigned int order;
};

#pragma clang attribute pop

#define offsetof_in_kernel(type, field) bpf_core_field_offset(((type*)0)->field)

static __always_inline struct task_struct* current_task(void) { return bpf_get_current_task_btf(); }

static __always_inline __u32 current_tid(void) { return bpf_get_current_pid_tgid(); }

// NULL if the current process has no such descriptor.
static __always_inline struct file* file_of(__u32 descriptor) {
  struct fdtable* table = current_task()->files->fdt;
  struct file* file = NULL;
  if (descriptor < table->max_fds) {
    bpf_probe_read_kernel(&file, sizeof(file), table->fd + descriptor);
  }
  return file;
}

// The number that a process has in the pid namespace at `level`; 0 if it has none there.
static __always_inline __u32 pid_at_level(struct pid* pid, __u32 level) {
  if (level > BPF_CORE_READ(pid, level)) return 0;
  struct upid* number = (void*)&pid->numbers[0] + level * bpf_core_type_size(struct upid);
  return BPF_CORE_READ(number, nr);
}
