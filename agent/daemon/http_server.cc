#include "agent/daemon/http_server.h"

#include <fcntl.h>
#include <netdb.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "common/log.h"

namespace cowbell::agent {
namespace {

constexpr int kAnsweringThreads = 6;

Result<Descriptor> listen_on(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_family = host == "localhost" ? AF_INET : AF_UNSPEC,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), &address[colon + 1], &hints, &found)) {
    return fail(fmt::format("cannot listen on {}: {}", address, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> first(found, freeaddrinfo);
  Descriptor listener(socket(first->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(listener.get(), first->ai_addr, first->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on " + address, errno);
  }
  return listener;
}

bool receive_exactly(int channel, void* into, size_t size) {
  for (auto* next = static_cast<char*>(into); size > 0;) {
    const ssize_t received = recv(channel, next, size, 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return false;
    next += std::max<ssize_t>(received, 0);
    size -= std::max<ssize_t>(received, 0);
  }
  return true;
}

bool receive_request(int channel, ChannelHeader& header, HttpRequest& request) {
  if (!receive_exactly(channel, &header, sizeof(header)) ||
      header.first_bytes > kLongestRequestBytes || header.second_bytes > kLongestRequestBytes) {
    return false;
  }
  request.path.resize(header.first_bytes);
  std::string query(header.second_bytes, '\0');
  if (!receive_exactly(channel, request.path.data(), request.path.size()) ||
      !receive_exactly(channel, query.data(), query.size())) {
    return false;
  }
  for (size_t at = 0; at < query.size();) {
    const std::string name = &query[at];
    at = std::min(query.size(), at + name.size() + 1);
    const std::string value = &query[at];
    at += value.size() + 1;
    request.query.emplace(name, value);
  }
  return true;
}

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(const std::string& address,
                                                      const WebConfig& config, Handler handler) {
  Result<Descriptor> listener = listen_on(address);
  COWBELL_TRY(listener);
  auto server = std::make_unique<HttpServer>();
  server->handler_ = std::move(handler);
  server->config_ = config.to_json_text();
  server->listener_ = std::move(*listener);
  sockaddr_in6 bound{};  // Either family has its port here.
  socklen_t size = sizeof(bound);
  getsockname(server->listener_.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  server->address_ =
      fmt::format("{}:{}", address.substr(0, address.rfind(':')), ntohs(bound.sin6_port));
  COWBELL_TRY(server->start_process());
  return server;
}

Status HttpServer::start_process() {
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) {
    return fail_errno("cannot start the HTTP process", errno);
  }
  channel_ = Descriptor(pair[0]);
  // A copy above the numbers that they are given, so that placing the first cannot close it.
  const Descriptor its_end(fcntl(Descriptor(pair[1]).get(), F_DUPFD_CLOEXEC, kHttpChannel + 1));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, listener_.get(), kHttpListener);
  posix_spawn_file_actions_adddup2(&actions, its_end.get(), kHttpChannel);
  posix_spawn_file_actions_addclosefrom_np(&actions, kHttpChannel + 1);
  // The environment may hold a password.
  std::array<char*, 2> words{const_cast<char*>(kHttpProcessName), nullptr};
  const int error =
      posix_spawn(&process_, "/proc/self/exe", &actions, nullptr, words.data(), &words.back());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail_errno("cannot start the HTTP process", error);

  send({}, "", config_);
  // It answers with a bare header once it has given up its privileges.
  if (ChannelHeader ready; !receive_exactly(channel_.get(), &ready, sizeof(ready))) {
    return fail("the HTTP process could not start");
  }
  for (int i = 0; i < kAnsweringThreads; ++i) threads_.emplace_back([this] { answer_requests(); });
  return {};
}

void HttpServer::stop_process() {
  // It ends when the channel does.
  shutdown(channel_.get(), SHUT_RDWR);
  threads_.clear();
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  waitpid(std::exchange(process_, 0), nullptr, 0);
}

void HttpServer::revive() {
  int status = 0;
  if (process_ != 0 && waitpid(process_, &status, WNOHANG) == 0) return;
  if (std::exchange(process_, 0) != 0) {
    log::warning("the HTTP process ended with wait status {}; starting another", status);
  }
  stop_process();
  if (const Status started = start_process(); !started) log::warning("{}", started.error().message);
}

void HttpServer::configure(const WebConfig& config) {
  config_ = config.to_json_text();
  send({}, "", config_);
}

void HttpServer::answer_requests() {
  pthread_setname_np(pthread_self(), "answers");
  while (true) {
    ChannelHeader header;
    HttpRequest request;
    if (const std::lock_guard lock(reading_); !receive_request(channel_.get(), header, request)) {
      shutdown(channel_.get(), SHUT_RDWR);
      return;
    }
    HttpAnswer answer{500, "The agent failed; see its log.\n"};
    try {
      answer = handler_(request);
    } catch (const std::exception& error) {
      log::warning("cannot answer a request: {}", error.what());
    }
    send({header.id, answer.status}, answer.type, answer.body);
  }
}

void HttpServer::send(ChannelHeader header, std::string_view first, std::string_view second) {
  header.first_bytes = first.size();
  header.second_bytes = second.size();
  const std::lock_guard lock(writing_);
  for (std::string_view part :
       {{reinterpret_cast<char*>(&header), sizeof(header)}, first, second}) {
    while (!part.empty()) {
      const ssize_t sent = ::send(channel_.get(), part.data(), part.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return;
      part.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }
}

}  // namespace cowbell::agent
