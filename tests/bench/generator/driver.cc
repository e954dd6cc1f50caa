#include "tests/bench/generator/driver.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace cowbell::load {
namespace {

template <typename Number>
Number checked(Number result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

int64_t read_clock(clockid_t clock) {
  timespec time{};
  checked(clock_gettime(clock, &time), "clock_gettime");
  return nanoseconds(time);
}

void switch_on(int socket, int level, int option) {
  int on = 1;
  checked(setsockopt(socket, level, option, &on, sizeof on), "setsockopt");
}

size_t send_some(int socket, std::string_view bytes) {
  ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  return sent < 0 && errno == EAGAIN ? 0 : checked(sent, "send");
}

}  // namespace

Driver::Driver(const Options& options)
    : options_(options),
      requests_(options),
      epoll_(checked(epoll_create1(0), "epoll_create1")),
      links_(options.connections),
      input_(256 << 10) {
  if (options.server_pid && clock_getcpuclockid(pid_t(options.server_pid), &server_clock_) != 0) {
    throw std::runtime_error("no process has the --server-pid");
  }
  watch(EPOLL_CTL_ADD, STDIN_FILENO, nullptr, EPOLLIN);
  for (Link& link : links_) connect(link);
}

void Driver::connect(Link& link) {
  int descriptor = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  link.socket = Descriptor(descriptor);
  sockaddr_in address{AF_INET, htons(uint16_t(options_.port)), {htonl(INADDR_LOOPBACK)}};
  checked(::connect(descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
  switch_on(descriptor, IPPROTO_TCP, TCP_NODELAY);
  // A wait then ends when the reply reaches the socket, however late this process is scheduled.
  if (options_.rate > 0) switch_on(descriptor, SOL_SOCKET, SO_TIMESTAMPNS);

  // An answer shows that the server has accepted it, so the listen queue never overflows.
  send_some(descriptor, "*1\r\n$4\r\nPING\r\n");
  for (bool answered = false; !answered;) {
    size_t size = checked(recv(descriptor, input_.data(), input_.size(), 0), "recv");
    if (size == 0) throw std::runtime_error("the server closed a connection");
    link.scanner.scan({input_.data(), size}, [&](bool) { answered = true; });
  }
  watch(EPOLL_CTL_ADD, descriptor, &link, EPOLLIN);
  idle_.push_back(&link);
}

void Driver::watch(int operation, int descriptor, Link* link, uint32_t events) {
  epoll_event event{events, {link}};
  checked(epoll_ctl(epoll_.get(), operation, descriptor, &event),
          link ? "epoll_ctl" : "standard input must be a pipe or a terminal");
}

uint64_t Driver::requests_due() const {
  uint64_t due = options_.pipeline;
  if (options_.requests > 0) due = std::min(due, options_.requests - sent_);
  if (options_.rate > 0) {
    double elapsed = double(read_clock(CLOCK_MONOTONIC) - began_ns_) / 1e9;
    due = std::min(due, uint64_t(elapsed * options_.rate) - sent_);
  }
  return due;
}

bool Driver::send_batch(Link& link) {
  uint64_t due = requests_due();
  if (due == 0) return false;
  output_.clear();
  for (uint64_t key : link.missed_keys) requests_.append_on_miss(output_, key);
  link.refills_awaited = link.missed_keys.size();
  link.missed_keys.clear();
  link.keys.resize(due);
  link.answered = 0;
  for (uint64_t& key : link.keys) key = requests_.append_next(output_);
  sent_ += due;

  link.sent_unix_ns = read_clock(CLOCK_REALTIME);
  if (size_t sent = send_some(link.socket.get(), output_); sent < output_.size()) {
    link.unsent.assign(output_, sent);
    watch(EPOLL_CTL_MOD, link.socket.get(), &link, EPOLLIN | EPOLLOUT);
  }
  return true;
}

void Driver::send_rest(Link& link) {
  link.unsent.erase(0, send_some(link.socket.get(), link.unsent));
  if (link.unsent.empty()) watch(EPOLL_CTL_MOD, link.socket.get(), &link, EPOLLIN);
}

void Driver::receive(Link& link) {
  iovec buffer{input_.data(), input_.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
  msghdr message{nullptr, 0, &buffer, 1, control.data(), control.size(), 0};
  size_t size = checked(recvmsg(link.socket.get(), &message, 0), "recvmsg");
  if (size == 0) throw std::runtime_error("the server closed a connection");

  link.scanner.scan({input_.data(), size}, [&](bool nil) {
    if (link.refills_awaited > 0) {
      --link.refills_awaited;
      return;
    }
    uint64_t key = link.keys.at(link.answered++);
    ++lap_.requests;
    lap_.misses += nil;
    if (nil && !options_.on_miss.empty()) link.missed_keys.push_back(key);
  });
  if (link.answered < link.keys.size()) return;

  timespec arrival{};
  if (const cmsghdr* stamp = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&arrival, CMSG_DATA(stamp), sizeof arrival);
  } else {
    clock_gettime(CLOCK_REALTIME, &arrival);
  }
  lap_.longest_wait_ns = std::max(lap_.longest_wait_ns, nanoseconds(arrival) - link.sent_unix_ns);
  idle_.push_back(&link);
}

void Driver::obey_input() {
  size_t size = checked(read(STDIN_FILENO, input_.data(), input_.size()), "read");
  for (char character : std::string_view(input_.data(), size)) {
    if (character == '\n') report_lap();
  }
  if (size == 0) {
    stopping_ = true;
    watch(EPOLL_CTL_DEL, STDIN_FILENO, nullptr, 0);
  }
}

void Driver::begin_lap() {
  lap_ = {read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID),
          options_.server_pid ? read_clock(server_clock_) : 0};
}

void Driver::report_lap() {
  Lap lap = lap_;
  begin_lap();
  std::printf(R"({"seconds": %.6f, "own_cpu_seconds": %.6f, "server_cpu_seconds": %.6f, )"
              R"("longest_wait_ms": %.3f, "requests": %)" PRIu64 R"(, "misses": %)" PRIu64 "}\n",
              double(lap_.began_ns - lap.began_ns) / 1e9,
              double(lap_.own_cpu_ns - lap.own_cpu_ns) / 1e9,
              double(lap_.server_cpu_ns - lap.server_cpu_ns) / 1e9,
              double(lap.longest_wait_ns) / 1e6, lap.requests, lap.misses);
  std::fflush(stdout);
}

void Driver::run() {
  std::puts("ready");
  std::fflush(stdout);
  begin_lap();
  began_ns_ = lap_.began_ns;
  auto send_due = [&] {
    while (!stopping_ && !idle_.empty() && send_batch(*idle_.back())) idle_.pop_back();
  };
  std::array<epoll_event, 256> events{};
  send_due();
  while (!stopping_ || idle_.size() < links_.size()) {
    int count = epoll_wait(epoll_.get(), events.data(), events.size(), options_.rate > 0 ? 1 : 100);
    if (count < 0 && errno == EINTR) continue;
    checked(count, "epoll_wait");
    for (int i = 0; i < count; ++i) {
      auto* link = static_cast<Link*>(events[i].data.ptr);
      if (!link) {
        obey_input();
        continue;
      }
      if (events[i].events & EPOLLOUT) send_rest(*link);
      if (events[i].events & ~EPOLLOUT) receive(*link);
      if (options_.rate == 0) send_due();
    }
    // A paced load sends once a millisecond. Sending after each reply would make it spin.
    if (count == 0 || requests_due() == options_.pipeline) send_due();
    double elapsed = double(read_clock(CLOCK_MONOTONIC) - began_ns_) / 1e9;
    if (options_.seconds > 0 && elapsed >= options_.seconds) stopping_ = true;
    if (options_.requests > 0 && sent_ == options_.requests) stopping_ = true;
  }
  report_lap();
}

}  // namespace cowbell::load
