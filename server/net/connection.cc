#include "server/net/connection.h"

#include <sys/epoll.h>

#include <utility>

namespace cowbell {

void Connection::watch(Poller& poller, Poller::Handler& handler) {
  poller_ = &poller;
  interest_ = EPOLLIN;
  poller.add(descriptor(), interest_, handler);
}

void Connection::unwatch() {
  if (poller_ != nullptr) std::exchange(poller_, nullptr)->remove(descriptor());
}

Connection::Readiness Connection::take_events(uint32_t events) {
  if ((events & EPOLLOUT) != 0) write_needs_writable_ = false;
  if ((events & (EPOLLERR | EPOLLHUP)) != 0 && (interest_ & EPOLLIN) == 0)
    return Readiness::kBroken;
  return (events & ~EPOLLOUT) != 0 || read_needs_writable_ ? Readiness::kInput
                                                           : Readiness::kNoInput;
}

void Connection::update_interest(bool wants_input) {
  const uint32_t wanted = (wants_input ? uint32_t{EPOLLIN} : 0) |
                          (read_needs_writable_ || write_needs_writable_ ? uint32_t{EPOLLOUT} : 0);
  if (std::exchange(interest_, wanted) != wanted) poller_->change(descriptor(), wanted);
}

Transfer Connection::read(char* into) {
  const Transfer transfer = transport_->read(into, kReadBytes);
  read_needs_writable_ = transfer.outcome == Transfer::Outcome::kNeedsWritable;
  return transfer;
}

Connection::Written Connection::write(std::string_view bytes) {
  Written written;
  while (written.bytes < bytes.size() && !write_needs_writable_) {
    const Transfer transfer = transport_->write(bytes.substr(written.bytes));
    if (transfer.outcome == Transfer::Outcome::kNeedsWritable) {
      write_needs_writable_ = true;
    } else if (transfer.outcome == Transfer::Outcome::kDone) {
      written.bytes += transfer.bytes;
      ++written.calls;
    } else {
      written.failed = transfer.outcome != Transfer::Outcome::kNeedsReadable;
      break;
    }
  }
  return written;
}

}  // namespace cowbell
