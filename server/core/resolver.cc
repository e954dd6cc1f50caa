#include "server/core/resolver.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/log.h"

namespace cowbell {
namespace {

// Long enough for a caller that asks once a second, and short enough to follow a name that moves.
constexpr std::chrono::seconds kAnswerLifetime{3};
constexpr size_t kMostPendingLookups = 16;

Result<std::vector<SocketAddress>> addresses_of(const std::string& host, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0)
    return fail(fmt::format("cannot resolve {}: {}", host, gai_strerror(error)));
  std::vector<SocketAddress> addresses;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    SocketAddress& address = addresses.emplace_back();
    address.size = one->ai_addrlen;
    std::memcpy(&address.storage, one->ai_addr, address.size);
  }
  freeaddrinfo(found);
  return addresses;
}

Result<Route> route_to(const std::string& host, const std::string& source, int flags) {
  const auto destinations = addresses_of(host, flags);
  COWBELL_TRY(destinations);
  if (source.empty()) return Route{*destinations};
  const auto sources = addresses_of(source, flags);
  if (sources) return Route{*destinations, *sources};
  if (flags == AI_NUMERICHOST) return Failure(sources.error());
  log::warning("Not using bind-source-addr: {}", sources.error().message);
  return Route{*destinations};
}

}  // namespace

SocketAddress SocketAddress::with_port(int64_t port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  SocketAddress address = *this;
  const in_port_t in_network_order = htons(static_cast<uint16_t>(port));
  std::memcpy(reinterpret_cast<char*>(&address.storage) + offsetof(sockaddr_in, sin_port),
              &in_network_order, sizeof in_network_order);
  return address;
}

Result<Route> Resolver::find(const std::string& host, const std::string& source,
                             std::chrono::milliseconds wait) {
  using Steady = std::chrono::steady_clock;
  if (Result<Route> numeric = route_to(host, source, AI_NUMERICHOST)) return numeric;

  const auto is_pending = [](const auto& lookup) {
    return lookup.second.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  };
  std::erase_if(lookups_, [&](const auto& lookup) {
    return !is_pending(lookup) && Steady::now() - lookup.second.get().at > kAnswerLifetime;
  });
  auto lookup = lookups_.find({host, source});
  if (lookup == lookups_.end()) {
    if (size_t(std::count_if(lookups_.begin(), lookups_.end(), is_pending)) >= kMostPendingLookups)
      return fail(fmt::format("cannot resolve {}: too many look-ups are unanswered", host));
    const auto answer = std::make_shared<std::promise<Answer>>();
    lookup = lookups_.emplace(std::pair(host, source), answer->get_future()).first;
    if (!worker_) worker_ = start_worker_thread("resolver");
    worker_->post([=] { answer->set_value({route_to(host, source, 0), Steady::now()}); });
  }
  if (lookup->second.wait_for(wait) == std::future_status::ready) return lookup->second.get().route;
  return Failure(Error{fmt::format("{} is still being looked up", host), EINPROGRESS});
}

Result<Descriptor> start_connecting(const SocketAddress& destination,
                                    const std::vector<SocketAddress>& sources) {
  Descriptor socket(::socket(destination.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return fail_errno("cannot open a socket", errno);
  const auto binds = [&](const SocketAddress& source) {
    return source.family() == destination.family() &&
           bind(socket.get(), source.get(), source.size) == 0;
  };
  if (!sources.empty() && std::none_of(sources.begin(), sources.end(), binds))
    log::warning("Not using bind-source-addr: it is not this host's, or is of another IP version");
  if (connect(socket.get(), destination.get(), destination.size) != 0 && errno != EINPROGRESS)
    return fail_errno("cannot connect", errno);
  return socket;
}

}  // namespace cowbell
