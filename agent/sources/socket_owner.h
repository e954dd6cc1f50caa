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

// Waits until `process` is seen to have taken this new connection, on which nothing has been sent.
// ETIMEDOUT if it has not: it may be stalled, or the address may lead elsewhere.
Status confirm_socket_owner(const std::string& root, int socket, const Process& process,
                            int timeout_ms);

// What a server tells a client that it turns away, in the agent's words.
inline constexpr const char* kTooManyClients = "the server has too many clients";
inline constexpr const char* kProtectedModeRefusal =
    "the server is in protected mode, and without a password it answers only its own loopback";

}  // namespace cowbell::agent
