#include "agent/sources/endpoint.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>

#include "agent/sources/split.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

Status parse_host_and_port(std::string_view address, Endpoint& endpoint) {
  // A database number means nothing to the agent, but clients' URLs often carry one.
  if (const size_t slash = address.find('/'); slash != std::string_view::npos) {
    if (slash + 1 < address.size() && !parse_int64(address.substr(slash + 1))) {
      return fail("a target's URL ends with its port");
    }
    address = address.substr(0, slash);
  }
  const bool bracketed = address.starts_with('[');
  const size_t end = std::min(address.size(), address.find(bracketed ? ']' : ':'));
  if (bracketed && end == address.size()) return fail("a target's IPv6 address lacks its ]");
  endpoint.host = to_lower(bracketed ? address.substr(1, end - 1) : address.substr(0, end));
  if (endpoint.host.empty() ||
      endpoint.host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:%") !=
          std::string::npos) {
    return fail("a target needs a host name or address; put an IPv6 address in [brackets]");
  }
  address.remove_prefix(bracketed ? end + 1 : end);
  if (address.empty()) return {};
  const int64_t port = address[0] == ':' ? parse_int64(address.substr(1)).value_or(0) : 0;
  if (port < 1 || port > UINT16_MAX) return fail("a target's port is a number from 1 to 65535");
  endpoint.port = static_cast<uint16_t>(port);
  return {};
}

}  // namespace

Result<Endpoint> Endpoint::parse(std::string_view url) {
  url = trimmed(url);
  Endpoint endpoint;
  const size_t mark = url.find("://");
  const std::string scheme = mark == std::string_view::npos ? "" : to_lower(url.substr(0, mark));
  if (scheme == "rediss") {
    endpoint.transport = Transport::kTls;
  } else if (scheme == "unix") {
    endpoint.transport = Transport::kUnix;
  } else if (scheme != "redis") {
    return fail("a target begins with redis://, rediss:// or unix://");
  }
  url.remove_prefix(mark + 3);
  const bool local = endpoint.transport == Transport::kUnix;
  // A socket's path may hold an @, and so may a password.
  const size_t at =
      local ? (url.starts_with('/') ? std::string_view::npos : url.find("@/")) : url.rfind('@');
  if (at != std::string_view::npos) {
    endpoint.user = url.substr(0, at);
    url.remove_prefix(at + 1);
  }
  if (endpoint.user.find(':') != std::string::npos || url.find('?') != std::string_view::npos) {
    return fail(
        "a target's URL takes no password or query, since other users can read it; "
        "use --password-file or COWBELL_PASSWORD");
  }
  if (!local) {
    COWBELL_TRY(parse_host_and_port(url, endpoint));
    return endpoint;
  }
  if (!url.starts_with('/') || url.size() >= sizeof(sockaddr_un::sun_path)) {
    return fail("a unix:// target needs an absolute path of at most 107 bytes");
  }
  endpoint.host = url;
  return endpoint;
}

bool is_ip_address(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &address) == 1;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || (host.starts_with("127.") && is_ip_address(host));
}

std::string Endpoint::name() const {
  if (transport == Transport::kUnix) return "unix://" + host;
  return fmt::format("{}://{}:{}", transport == Transport::kTls ? "rediss" : "redis",
                     host.find(':') == std::string::npos ? host : "[" + host + "]", port);
}

}  // namespace cowbell::agent
