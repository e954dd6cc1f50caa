#pragma once

#include <cstdint>
#include <string>

#include "agent/sources/process.h"
#include "common/result.h"

namespace cowbell::agent {

// The process at the other end of `socket`. It must own the listening socket that accepted the
// connection, and know itself by `reported_pid`, which is what the server said in INFO. So a
// proxy, a remote server and one that misreports its pid have no owner; the failure says why.
Result<Process> find_socket_owner(const std::string& root, int socket, int64_t reported_pid);

}  // namespace cowbell::agent
