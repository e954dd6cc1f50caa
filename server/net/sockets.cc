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
#include <cstring>

namespace cowbell {
namespace {

Descriptor open_socket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(int socket, int level, int option, int64_t value) {
  const int narrow = static_cast<int>(value);
  setsockopt(socket, level, option, &narrow, sizeof narrow);
}

}  // namespace

Result<Descriptor> listen_on_tcp(const SocketAddress& address, int64_t backlog) {
  Descriptor socket = open_socket(address.family());
  if (socket) {
    set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (bind(socket.get(), address.get(), address.size) == 0 &&
        listen(socket.get(), static_cast<int>(backlog)) == 0) {
      return socket;
    }
  }
  const int code = errno;
  return Failure(Error{std::strerror(code), code});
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

std::string address_text(const SocketAddress& address) {
  std::array<char, NI_MAXHOST> host{'?'};
  std::array<char, NI_MAXSERV> port{'0'};
  getnameinfo(address.get(), address.size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return address.family() == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                      : fmt::format("{}:{}", host.data(), port.data());
}

LinkFacts facts_of(int socket) {
  SocketAddress address{.size = sizeof address.storage};
  auto* generic = reinterpret_cast<sockaddr*>(&address.storage);
  getsockname(socket, generic, &address.size);
  if (address.family() == AF_UNIX) {
    const std::string name = fmt::format("{}:0", reinterpret_cast<sockaddr_un*>(generic)->sun_path);
    return {name, name, socket, true, true};
  }
  LinkFacts facts{.address = "?:0", .local_address = address_text(address), .descriptor = socket};
  if (getpeername(socket, generic, &address.size) == 0) facts.address = address_text(address);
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
