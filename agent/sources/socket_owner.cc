#include "agent/sources/socket_owner.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>

#include "agent/sources/folder.h"
#include "agent/sources/split.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

// An address as /proc/net/tcp and tcp6 print it. An IPv4 address is given its IPv6-mapped form,
// since a server that listens on both shows IPv4 clients in tcp6.
std::string mapped_address(std::string_view printed) {
  constexpr size_t kIpv4Length = sizeof("0100007F:18EB") - 1;
  if (printed.size() != kIpv4Length) return std::string(printed);
  return fmt::format("{:016X}{:08X}{}", 0, htonl(0xffff), printed);
}

std::string printed_address(const sockaddr_storage& address) {
  if (address.ss_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    return mapped_address(fmt::format("{:08X}:{:04X}", ipv4.sin_addr.s_addr, ntohs(ipv4.sin_port)));
  }
  const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
  const auto& words = ipv6.sin6_addr.s6_addr32;
  return fmt::format("{:08X}{:08X}{:08X}{:08X}:{:04X}", words[0], words[1], words[2], words[3],
                     ntohs(ipv6.sin6_port));
}

Result<std::set<std::string>> socket_inodes(const std::string& root, pid_t pid) {
  const std::string folder = fmt::format("{}/proc/{}/fd/", root, pid);
  const Result<std::vector<std::string>> descriptors = names_in(folder);
  COWBELL_TRY(descriptors);
  std::set<std::string> inodes;
  for (const std::string& descriptor : *descriptors) {
    std::array<char, 64> link;
    const ssize_t size = readlink((folder + descriptor).c_str(), link.data(), link.size());
    if (size < 0 && errno != ENOENT) return fail_errno("cannot read " + folder, errno);
    const std::string_view target(link.data(), size < 0 ? 0 : size);
    constexpr std::string_view kPrefix = "socket:[";
    if (target.starts_with(kPrefix)) {
      inodes.emplace(target.substr(kPrefix.size(), target.size() - kPrefix.size() - 1));
    }
  }
  return inodes;
}

// The tables are those of the process's own network namespace, so this holds for containers too.
Result<bool> accepted_connection(const std::string& root, const Process& process,
                                 const std::string& server, const std::string& client) {
  const Result<std::set<std::string>> inodes = socket_inodes(root, process.pid());
  COWBELL_TRY(inodes);
  constexpr std::string_view kListening = "0A";
  const std::string port = server.substr(server.find(':'));
  bool listens = false;
  bool accepted = false;
  for (const char* file : {"net/tcp", "net/tcp6"}) {
    const std::string table = process.read(file).value_or("");
    for (const std::string_view line : split_at(table, "\n")) {
      const auto columns = split_at(line, " ");
      if (columns.size() < 10 || !inodes->contains(std::string(columns[9]))) continue;
      listens |= columns[3] == kListening && columns[1].ends_with(port);
      accepted |= mapped_address(columns[1]) == server && mapped_address(columns[2]) == client;
    }
  }
  return listens && accepted;
}

Result<Process> open_if_known_as(const std::string& root, pid_t pid, int64_t reported_pid) {
  Result<Process> process = Process::open(root, pid);
  if (process && process->status().value_or(ProcessStatus()).own_pid == reported_pid)
    return process;
  return fail("the server is remote, is behind a proxy, or misreports its pid");
}

}  // namespace

Result<Process> find_socket_owner(const std::string& root, int socket, int64_t reported_pid) {
  sockaddr_storage server{};
  sockaddr_storage client{};
  socklen_t server_size = sizeof(server);
  socklen_t client_size = sizeof(client);
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&server), &server_size) != 0 ||
      getsockname(socket, reinterpret_cast<sockaddr*>(&client), &client_size) != 0) {
    return fail_errno("the connection broke", errno);
  }
  if (server.ss_family == AF_UNIX) {
    ucred listener{};
    socklen_t size = sizeof(listener);
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &listener, &size);
    return open_if_known_as(root, listener.pid, reported_pid);
  }

  std::string why = "the server is remote, is behind a proxy, or misreports its pid";
  // Outside a pid namespace the reported pid is the right one, so it is tried first.
  std::vector<pid_t> candidates = all_pids(root);
  std::stable_partition(candidates.begin(), candidates.end(),
                        [&](pid_t pid) { return pid == reported_pid; });
  for (const pid_t pid : candidates) {
    Result<Process> process = open_if_known_as(root, pid, reported_pid);
    if (!process) continue;
    const Result<bool> owns =
        accepted_connection(root, *process, printed_address(server), printed_address(client));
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

}  // namespace cowbell::agent
