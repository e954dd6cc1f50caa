#include "agent/sources/socket_owner.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>

#include "agent/sources/sockets.h"

namespace cowbell::agent {
namespace {

Result<Process> open_if_known_as(const std::string& root, pid_t pid, int64_t reported_pid) {
  Result<Process> process = Process::open(root, pid);
  if (process && process->status().value_or(ProcessStatus()).own_pid == reported_pid)
    return process;
  return fail("the server is remote, is behind a proxy, or misreports its pid");
}

// Nothing unless it is a Unix socket.
std::optional<ucred> unix_listener(int socket) {
  int family = 0;
  socklen_t size = sizeof(family);
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (family != AF_UNIX) return std::nullopt;
  ucred listener{};
  size = sizeof(listener);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &listener, &size);
  return listener;
}

// What a server says before it has been asked anything is a refusal.
Failure early_refusal(int socket) {
  std::array<char, 32> start{};
  const ssize_t size = recv(socket, start.data(), start.size(), MSG_DONTWAIT);
  const std::string_view said(start.data(), std::max<ssize_t>(size, 0));
  if (said.starts_with("-DENIED")) return Failure(Error{kProtectedModeRefusal, EACCES});
  if (said.starts_with("-ERR max number")) return Failure(Error{kTooManyClients, EUSERS});
  return fail("the server closed the connection");
}

}  // namespace

Result<Process> find_socket_owner(const std::string& root, int socket, int64_t reported_pid) {
  if (const std::optional<ucred> listener = unix_listener(socket)) {
    return open_if_known_as(root, listener->pid, reported_pid);
  }
  std::string why = "the server is remote, is behind a proxy, or misreports its pid";
  // Outside a pid namespace the reported pid is the right one, so it is tried first.
  std::vector<pid_t> candidates = all_pids(root);
  std::stable_partition(candidates.begin(), candidates.end(),
                        [&](pid_t pid) { return pid == reported_pid; });
  for (const pid_t pid : candidates) {
    Result<Process> process = open_if_known_as(root, pid, reported_pid);
    if (!process) continue;
    const Result<bool> owns = accepted_connection(root, *process, socket);
    if (owns.value_or(false)) return process;
    if (!owns && (owns.error().code == EACCES || owns.error().code == EPERM)) {
      why = fmt::format(
          "the agent may not see the sockets of process {}; it needs CAP_SYS_PTRACE and "
          "CAP_DAC_READ_SEARCH, or a unix:// target",
          pid);
    }
  }
  return fail(why);
}

Status confirm_socket_owner(const std::string& root, int socket, const Process& process,
                            int timeout_ms) {
  if (const std::optional<ucred> listener = unix_listener(socket)) {
    if (listener->pid == process.pid() && process.alive()) return {};
    return fail("another process listens on its socket");
  }
  for (int wait_ms = 1, waited_ms = 0; waited_ms < timeout_ms; wait_ms *= 4) {
    pollfd spoke{socket, POLLIN, 0};
    wait_ms = std::min(wait_ms, timeout_ms - waited_ms);
    if (poll(&spoke, 1, wait_ms) > 0) return early_refusal(socket);
    waited_ms += wait_ms;
    const Result<bool> owns = accepted_connection(root, process, socket);
    if (!owns) return fail(owns.error().message);
    if (*owns) return {};
  }
  return Failure(Error{"the server does not accept the connection", ETIMEDOUT});
}

}  // namespace cowbell::agent
