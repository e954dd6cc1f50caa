#pragma once

// Sockets that do not block.

#include <cstdint>
#include <string>

#include "common/descriptor.h"
#include "common/result.h"
#include "server/core/client.h"

namespace cowbell {

// `address` is as the bind directive has it, without a leading '-'.
Result<Descriptor> listen_on_tcp(const std::string& address, int64_t port, int64_t backlog);
// Replaces a socket file that nothing listens on. A `mode` of 0 leaves it to the umask.
Result<Descriptor> listen_on_unix(const std::string& path, int64_t mode, int64_t backlog);
// `attempt` picks among the host's addresses, so that one that is unreachable is not tried forever.
Result<Descriptor> start_connecting(const std::string& host, int64_t port, size_t attempt,
                                    LinkFacts& facts);

LinkFacts facts_of(int socket);
void tune_tcp(int socket, int64_t keepalive_seconds);

}  // namespace cowbell
