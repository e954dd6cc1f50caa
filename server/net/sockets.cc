#include "server/net/sockets.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <vector>

namespace cowbell {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Result<AddressList> resolve(const std::string& host, int64_t port, int family) {
  const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) return fail(fmt::format("cannot resolve {}: {}", host, gai_strerror(error)));
  return AddressList(found, freeaddrinfo);
}

Descriptor open_socket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(int socket, int level, int option, int64_t value) {
  const int narrow = static_cast<int>(value);
  setsockopt(socket, level, option, &narrow, sizeof narrow);
}

std::string address_text(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{'?'};
  std::array<char, NI_MAXSERV> port{'0'};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return address->sa_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                        : fmt::format("{}:{}", host.data(), port.data());
}

}  // namespace

Result<Descriptor> listen_on_tcp(const std::string& address, int64_t port, int64_t backlog) {
  const int family = address.find(':') != std::string::npos ? AF_INET6 : AF_INET;
  const Result<AddressList> found = resolve(address == "*"     ? "0.0.0.0"
                                            : address == "::*" ? "::"
                                                               : address,
                                            port, family);
  COWBELL_TRY(found);
  const std::string what = fmt::format("cannot listen on {} port {}", address, port);
  Descriptor socket = open_socket(family);
  if (!socket) return fail_errno(what, errno);
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (family == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (bind(socket.get(), (*found)->ai_addr, (*found)->ai_addrlen) != 0 ||
      listen(socket.get(), static_cast<int>(backlog)) != 0) {
    return fail_errno(what, errno);
  }
  return socket;
}

Result<Descriptor> listen_on_unix(const std::string& path, int64_t mode, int64_t backlog) {
  const std::string what = "cannot listen on " + path;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return fail_errno(what, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);

  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
      connect(open_socket(AF_UNIX).get(), generic, sizeof address) != 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
  Descriptor socket = open_socket(AF_UNIX);
  if (!socket || bind(socket.get(), generic, sizeof address) != 0 ||
      (mode != 0 && chmod(path.c_str(), mode) != 0) ||
      listen(socket.get(), static_cast<int>(backlog)) != 0) {
    return fail_errno(what, errno);
  }
  return socket;
}

Result<Descriptor> start_connecting(const std::string& host, int64_t port, size_t attempt,
                                    LinkFacts& facts) {
  const Result<AddressList> found = resolve(host, port, AF_UNSPEC);
  COWBELL_TRY(found);
  std::vector<const addrinfo*> addresses;
  for (const addrinfo* one = found->get(); one != nullptr; one = one->ai_next)
    addresses.push_back(one);
  const addrinfo& chosen = *addresses[attempt % addresses.size()];

  Descriptor socket = open_socket(chosen.ai_family);
  if (!socket ||
      (connect(socket.get(), chosen.ai_addr, chosen.ai_addrlen) != 0 && errno != EINPROGRESS)) {
    const int code = errno;
    return fail_errno(fmt::format("cannot connect to {} port {}", host, port), code);
  }
  facts = facts_of(socket.get());
  facts.address = address_text(chosen.ai_addr, chosen.ai_addrlen);
  return socket;
}

LinkFacts facts_of(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  getsockname(socket, address, &size);
  if (address->sa_family == AF_UNIX) {
    const std::string name = fmt::format("{}:0", reinterpret_cast<sockaddr_un*>(address)->sun_path);
    return {name, name, socket, true, true};
  }
  LinkFacts facts{
      .address = "?:0", .local_address = address_text(address, size), .descriptor = socket};
  if (getpeername(socket, address, &size) == 0) facts.address = address_text(address, size);
  facts.is_local = facts.address.starts_with("127.0.0.1:") || facts.address.starts_with("[::1]:");
  return facts;
}

void tune_tcp(int socket, int64_t keepalive_seconds) {
  constexpr int kProbes = 3;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (keepalive_seconds == 0) return;
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, keepalive_seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::max<int64_t>(keepalive_seconds / kProbes, 1));
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

}  // namespace cowbell
