#pragma once

// Has an event loop called epoll_wait since we last looked? No hook on system calls is needed to
// tell. A level-triggered descriptor stays on its epoll's ready list until the next call, and
// between calls the list only grows at its tail. A turn reads each client once, and writes to it
// once. So the loop has turned if the list has another head, or the head has been served again.
// Only TCP counts what each socket was served; for other heads, any read by the thread counts.

#include <linux/stat.h>

#include "probes/common/architecture.h"
#include "probes/common/maps.h"

static __always_inline struct eventpoll* epoll_of(__u32 descriptor) {
  struct file* file = file_of(descriptor);
  return BPF_CORE_READ(file, private_data);
}

static __always_inline void read_head(struct eventpoll* epoll, struct ready_head* head) {
  const void* first = BPF_CORE_READ(epoll, rdllist.next);
  __builtin_memset(head, 0, sizeof(*head));
  if (!first || first == &epoll->rdllist) return;
  const struct epitem* item = first - offsetof_in_kernel(struct epitem, rdllink);
  struct file* file = NULL;
  // The type of `ffd` has changed its name, but the file has always come first in it.
  bpf_probe_read_kernel(&file, sizeof(file), (void*)item + offsetof_in_kernel(struct epitem, ffd));
  head->item = item;
  head->file = file;
  if (!S_ISSOCK(BPF_CORE_READ(file, f_inode, i_mode))) return;
  struct socket* socket = BPF_CORE_READ(file, private_data);
  struct sock* sock = BPF_CORE_READ(socket, sk);
  if (BPF_CORE_READ(sock, sk_protocol) != TCP_PROTOCOL) return;
  if (BPF_CORE_READ(sock, __sk_common.skc_state) == TCP_LISTENING) return;
  struct tcp_sock* tcp = (void*)sock;
  head->is_tcp = true;
  head->received = BPF_CORE_READ(tcp, rcv_nxt);
  head->read = BPF_CORE_READ(tcp, copied_seq);
  head->written = BPF_CORE_READ(tcp, write_seq);
}

// For a loop that is about to return from epoll_wait. Its first read is part of the turn to come.
static __always_inline void expect_first_read(struct event_loop* loop, struct task_struct* task) {
  read_head(loop->epoll, &loop->head);
  loop->head.read = loop->head.received;
  loop->reads = BPF_CORE_READ(task, ioac.syscr) + (loop->head.item != NULL);
}

static __always_inline bool has_turned(struct event_loop* loop, const struct ready_head* now,
                                       struct call call) {
  const struct ready_head* before = &loop->head;
  if (before->item && before->item != now->item) return true;
  if (!before->is_tcp) {
    if (current_task()->ioac.syscr > loop->reads) return true;
    return before->item && is_write(call.number) && file_of(call.first_argument) == before->file;
  }
  if ((__s32)(now->read - before->read) > 0) return true;
  if (now->written == before->written) return false;
  bool again = loop->turn.wrote_to_head;
  loop->turn.wrote_to_head = true;
  return again;
}
