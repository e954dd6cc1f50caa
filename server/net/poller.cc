#include "server/net/poller.h"

#include <sys/epoll.h>

#include <array>

namespace cowbell {
namespace {

class CallbackHandler final : public Poller::Handler {
 public:
  explicit CallbackHandler(std::function<void()> callback) : callback_(std::move(callback)) {}
  // On a copy, since the callback may remove its own descriptor.
  void on_ready(uint32_t /*events*/) override { std::function<void()>{callback_}(); }

 private:
  std::function<void()> callback_;
};

}  // namespace

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

void Poller::add(int descriptor, uint32_t events, Handler& handler) {
  if (by_descriptor_.size() <= size_t(descriptor)) by_descriptor_.resize(descriptor + 1);
  by_descriptor_[descriptor].handler = &handler;
  epoll_event event{events, {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event);
}

void Poller::add_readable(int descriptor, std::function<void()> on_readable) {
  auto handler = std::make_unique<CallbackHandler>(std::move(on_readable));
  add(descriptor, EPOLLIN, *handler);
  by_descriptor_[descriptor].owned = std::move(handler);
}

void Poller::change(int descriptor, uint32_t events) {
  epoll_event event{events, {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void Poller::remove(int descriptor) {
  if (size_t(descriptor) >= by_descriptor_.size()) return;
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  by_descriptor_[descriptor] = {};
}

void Poller::poll(int timeout_ms) {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  for (int i = 0; i < count; ++i) {
    Handler* handler = by_descriptor_[events[i].data.fd].handler;
    if (handler != nullptr) handler->on_ready(events[i].events);
  }
}

}  // namespace cowbell
