#include "agent/sources/sockets.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <set>

#include "agent/sources/folder.h"
#include "agent/sources/split.h"

namespace cowbell::agent {
namespace {

using Columns = std::vector<std::string_view>;
using Inodes = std::set<std::string, std::less<>>;

constexpr std::string_view kListening = "0A";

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

uint32_t hex_number(std::string_view digits) {
  uint32_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number, 16);
  return number;
}

// From 8 or 32 hex digits. The socket tables print each word in the host's byte order.
std::string address_text(std::string_view digits, bool host_order) {
  std::array<uint32_t, 4> words{};
  for (size_t i = 0; i < std::min(words.size(), digits.size() / 8); ++i) {
    const uint32_t word = hex_number(digits.substr(8 * i, 8));
    words[i] = host_order ? word : htonl(word);
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(digits.size() == 8 ? AF_INET : AF_INET6, words.data(), text.data(), text.size());
  return text.data();
}

Result<Inodes> socket_inodes(const std::string& root, pid_t pid) {
  const std::string folder = fmt::format("{}/proc/{}/fd/", root, pid);
  const Result<std::vector<std::string>> descriptors = names_in(folder);
  COWBELL_TRY(descriptors);
  Inodes inodes;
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

// Stops when `visit` returns false: a busy host's table runs to megabytes.
template <typename Visit>
void read_table(const std::string& root, pid_t pid, std::string_view name, Visit visit) {
  std::ifstream table(fmt::format("{}/proc/{}/net/{}", root, pid, name));
  std::string line;
  std::getline(table, line);
  while (std::getline(table, line) && visit(split_at(line, " "))) {
  }
}

}  // namespace

Result<Listeners> listeners_of(const std::string& root, const Process& process) {
  const Result<Inodes> inodes = socket_inodes(root, process.pid());
  COWBELL_TRY(inodes);
  Listeners listeners;
  if (inodes->empty()) return listeners;
  for (const char* table : {"tcp", "tcp6"}) {
    read_table(root, process.pid(), table, [&](const Columns& columns) {
      // Listeners come first.
      if (columns.size() < 10 || columns[3] != kListening) return false;
      const Columns local = split_at(columns[1], ":");
      if (inodes->contains(columns[9])) {
        listeners.tcp.push_back(
            {address_text(local.front(), true), static_cast<uint16_t>(hex_number(local.back()))});
      }
      return true;
    });
  }
  read_table(root, process.pid(), "unix", [&](const Columns& columns) {
    constexpr std::string_view kAccepts = "00010000";
    if (columns.size() >= 8 && columns[3] == kAccepts && inodes->contains(columns[6])) {
      std::string path(columns[7].begin(), columns.back().end());  // It may hold spaces.
      if (path.starts_with('/')) listeners.paths.push_back(std::move(path));
    }
    return true;
  });
  if (!process.alive()) return fail_errno("cannot list its sockets", ESRCH);
  return listeners;
}

std::vector<std::string> outward_addresses(const Process& process) {
  std::vector<std::string> addresses;
  // Each "|-- ADDRESS" is followed by its routes, and "/32 host LOCAL" makes it one's own.
  const std::string trie = process.read("net/fib_trie").value_or("");
  std::string_view leaf;
  for (const std::string_view line : split_at(trie, "\n")) {
    if (trimmed(line).starts_with("|--")) leaf = split_at(line, " ").back();
    if (trimmed(line) == "/32 host LOCAL" && !leaf.starts_with("127.") &&
        std::find(addresses.begin(), addresses.end(), leaf) == addresses.end()) {
      addresses.emplace_back(leaf);
    }
  }
  const std::string inet6 = process.read("net/if_inet6").value_or("");
  for (const std::string_view line : split_at(inet6, "\n")) {
    const Columns columns = split_at(line, " ");
    const bool is_global = columns.size() >= 4 && columns[3] == "00";
    if (is_global) addresses.push_back(address_text(columns[0], false));
  }
  return addresses;
}

Result<bool> accepted_connection(const std::string& root, const Process& process, int socket) {
  sockaddr_storage peer{};
  sockaddr_storage own{};
  socklen_t peer_size = sizeof(peer);
  socklen_t own_size = sizeof(own);
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &peer_size) != 0 ||
      getsockname(socket, reinterpret_cast<sockaddr*>(&own), &own_size) != 0) {
    return fail_errno("the connection broke", errno);
  }
  const std::string server = printed_address(peer);
  const std::string client = printed_address(own);
  const std::string port = server.substr(server.find(':'));
  const Result<Inodes> inodes = socket_inodes(root, process.pid());
  COWBELL_TRY(inodes);
  bool listens = false;
  bool accepted = false;
  for (const char* table : {"tcp", "tcp6"}) {
    read_table(root, process.pid(), table, [&](const Columns& columns) {
      if (columns.size() < 10 || !inodes->contains(columns[9])) return true;
      listens |= columns[3] == kListening && columns[1].ends_with(port);
      accepted |= mapped_address(columns[1]) == server && mapped_address(columns[2]) == client;
      return !accepted;
    });
    if (accepted) break;
  }
  return listens && accepted && process.alive();
}

}  // namespace cowbell::agent
