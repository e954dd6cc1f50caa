#pragma once

// Has an event loop called epoll_wait since we last looked? No hook on system calls is needed to
// tell. A level-triggered descriptor stays on its epoll's ready list until the next call, and
// between calls the list only grows at its tail. A turn reads each client once, and writes to it
// once. So the loop has turned if the list has another head, or the head has been served again.
// Only TCP counts what each socket was served; for other heads, any read by the thread counts.
//
// A storm of connections breaks those rules: one turn accepts and reads many, or closes one head
// after another. Then another client is watched, and the turn lasts while it goes unread.

#include <linux/stat.h>

#include "probes/common/architecture.h"
#include "probes/common/maps.h"

enum { WAITERS_SEARCHED = 12 };

static __always_inline struct eventpoll* epoll_of(__u32 descriptor) {
  struct file* file = file_of(descriptor);
  return BPF_CORE_READ(file, private_data);
}

static __always_inline const struct epitem* item_at(const void* link) {
  return link - offsetof_in_kernel(struct epitem, rdllink);
}

static __always_inline struct file* file_at(const struct epitem* item) {
  struct file* file = NULL;
  // The type of `ffd` has changed its name, but the file has always come first in it.
  bpf_probe_read_kernel(&file, sizeof(file), (void*)item + offsetof_in_kernel(struct epitem, ffd));
  return file;
}

// NULL for any other file.
static __always_inline struct sock* tcp_socket_of(struct file* file) {
  if (!S_ISSOCK(BPF_CORE_READ(file, f_inode, i_mode))) return NULL;
  struct socket* socket = BPF_CORE_READ(file, private_data);
  struct sock* sock = BPF_CORE_READ(socket, sk);
  return BPF_CORE_READ(sock, sk_protocol) == TCP_PROTOCOL ? sock : NULL;
}

static __always_inline void read_head(struct eventpoll* epoll, struct ready_head* head) {
  const void* first = BPF_CORE_READ(epoll, rdllist.next);
  __builtin_memset(head, 0, sizeof(*head));
  if (!first || first == &epoll->rdllist) return;
  head->item = item_at(first);
  head->file = file_at(head->item);
  struct sock* sock = tcp_socket_of(head->file);
  if (!sock) return;
  __u8 state = BPF_CORE_READ(sock, __sk_common.skc_state);
  head->is_coming_or_going = state != TCP_CONNECTED;
  if (state == TCP_LISTENING) return;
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

// From one end of the list.
static __always_inline bool find_waiter(struct event_loop* loop, bool from_tail) {
  const struct list_head* list = (void*)loop->epoll + offsetof_in_kernel(struct eventpoll, rdllist);
  const struct list_head* link = list;
  for (int i = 0; i < WAITERS_SEARCHED; i++) {
    link = from_tail ? BPF_CORE_READ(link, prev) : BPF_CORE_READ(link, next);
    if (link == list) break;
    struct sock* sock = tcp_socket_of(file_at(item_at(link)));
    struct tcp_sock* tcp = (void*)sock;
    if (BPF_CORE_READ(sock, __sk_common.skc_state) != TCP_CONNECTED) continue;
    __u32 read = BPF_CORE_READ(tcp, copied_seq);
    if (read == BPF_CORE_READ(tcp, rcv_nxt)) continue;
    loop->turn.waiter = (struct waiter){item_at(link), sock, read};
    return true;
  }
  return false;
}

// The connections that a turn accepts join the tail, and may hide a client that came before them.
static __always_inline void choose_waiter(struct event_loop* loop) {
  if (!loop->head.is_coming_or_going || loop->turn.waiter.item) return;
  if (!find_waiter(loop, true)) find_waiter(loop, false);
}

static __always_inline bool still_waits(const struct waiter* waiter) {
  const struct epitem* item = waiter->item;
  struct tcp_sock* tcp = (void*)waiter->sock;
  // An item that has left the list points to itself.
  return item && item_at(BPF_CORE_READ(item, rdllink.next)) != item &&
         tcp_socket_of(file_at(item)) == waiter->sock &&
         BPF_CORE_READ(tcp, copied_seq) == waiter->read;
}

static __always_inline bool has_turned(struct event_loop* loop, const struct ready_head* now,
                                       struct call call) {
  const struct ready_head* before = &loop->head;
  if (before->is_coming_or_going && still_waits(&loop->turn.waiter)) return false;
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
