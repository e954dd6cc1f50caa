#include "server/net/listeners.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "common/log.h"
#include "server/net/sockets.h"

namespace cowbell {

Listeners::~Listeners() { close(); }

Result<SocketAddress> Listeners::address_of(const std::string& name,
                                            std::chrono::milliseconds wait) {
  const Result<Route> route = resolver_.find(name == "*"     ? "0.0.0.0"
                                             : name == "::*" ? "::"
                                                             : name,
                                             "", wait);
  if (!route && route.error().code == EINPROGRESS && last_known_.contains(name))
    return last_known_[name];
  COWBELL_TRY(route);
  const int family = name.find(':') != std::string::npos ? AF_INET6 : AF_INET;
  const auto found = std::ranges::find(route->destinations, family, &SocketAddress::family);
  if (found == route->destinations.end()) return fail(name + " has no IPv4 address");
  return last_known_[name] = *found;
}

Status Listeners::open_tcp(const NetworkSettings& settings, int64_t port,
                           std::chrono::milliseconds wait) {
  close_tcp();
  if (port == 0) return {};
  for (const std::string& word : settings.bind) {
    const bool optional = word.starts_with('-');
    const std::string name = word.substr(optional ? 1 : 0);
    Result<Descriptor> socket = address_of(name, wait).and_then([&](const SocketAddress& address) {
      return listen_on_tcp(address.with_port(port), settings.tcp_backlog);
    });
    if (socket) {
      watch(socket->get());
      tcp_.push_back(std::move(*socket));
      continue;
    }
    const int code = socket.error().code;
    const std::string message =
        fmt::format("cannot listen on {} port {}: {}", name, port, socket.error().message);
    if (!optional || (code != EADDRNOTAVAIL && code != EAFNOSUPPORT && code != EPROTONOSUPPORT)) {
      close_tcp();
      return Failure(Error{message, code});
    }
    log::verbose("Skipping an optional address: {}", message);
  }
  return {};
}

Status Listeners::open_unix(const NetworkSettings& settings) {
  if (settings.unixsocket.empty()) return {};
  Result<Descriptor> socket =
      listen_on_unix(settings.unixsocket, settings.unixsocketperm, settings.tcp_backlog);
  COWBELL_TRY(socket);
  unix_ = std::move(*socket);
  unix_path_ = settings.unixsocket;
  watch(unix_.get());
  return {};
}

void Listeners::watch(int socket) {
  if (!spare_) spare_ = Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  poller_.add_readable(socket, [this, socket] { accept_some(socket); });
}

void Listeners::accept_some(int socket) {
  constexpr int kAcceptsPerTurn = 64;
  for (int accepted = 0; accepted < kAcceptsPerTurn; ++accepted) {
    Descriptor client(accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (client) {
      acceptor_(std::move(client));
      continue;
    }
    if (errno != EMFILE && errno != ENFILE) return;
    log::verbose("Turning a client away: no descriptor is left");
    spare_ = Descriptor();
    ::close(accept4(socket, nullptr, nullptr, SOCK_CLOEXEC));
    spare_ = Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return;
  }
}

void Listeners::close_tcp() {
  for (const Descriptor& socket : tcp_) poller_.remove(socket.get());
  tcp_.clear();
}

void Listeners::close() {
  close_tcp();
  if (!unix_) return;
  poller_.remove(unix_.get());
  unix_ = Descriptor();
  unlink(unix_path_.c_str());
}

}  // namespace cowbell
