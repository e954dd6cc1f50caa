#pragma once

// Sockets that do not block.

#include <cstdint>
#include <string>

#include "common/descriptor.h"
#include "common/result.h"
#include "server/core/client_link.h"
#include "server/core/resolver.h"

namespace cowbell {

Result<Descriptor> listen_on_tcp(const SocketAddress& address, int64_t backlog);
// Replaces a socket file that nothing listens on. A `mode` of 0 leaves it to the umask.
Result<Descriptor> listen_on_unix(const std::string& path, int64_t mode, int64_t backlog);

// "ip:port", with brackets around an IPv6 address.
std::string address_text(const SocketAddress& address);
LinkFacts facts_of(int socket);
void tune_tcp(int socket, int64_t keepalive_seconds);

}  // namespace cowbell
