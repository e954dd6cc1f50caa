#include "agent/sources/server_scan.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "agent/sources/sockets.h"
#include "agent/sources/split.h"
#include "common/kernel.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

// A process may exec a server long after it began, as a container's entry script does. So each is
// looked at in every one of its first scans, and then in turn.
constexpr int64_t kYoungScans = 3;
constexpr int64_t kScansPerTurn = 4;
constexpr int64_t kMostScansAwaitingName = 5;
constexpr size_t kMostAddresses = 4;

// The kernel keeps 15 characters of the name. Some distributions put a version in it.
bool is_server_program(const std::string& root, int64_t pid) {
  const std::string name = read_file(fmt::format("{}/proc/{}/comm", root, pid)).value_or("");
  for (const char* pattern : {"redis*-ser*", "redis*-sen*", "valkey*-se*", "cowbell-server"}) {
    if (glob_matches(pattern, trimmed(name))) return true;
  }
  return false;
}

std::vector<std::string_view> status_line(std::string_view status, std::string_view name) {
  for (const std::string_view line : split_at(status, "\n")) {
    if (line.starts_with(name)) return split_at(line.substr(name.size()), " \t");
  }
  return {};
}

ino_t network_namespace(const std::string& process_folder) {
  struct stat status {};
  stat((process_folder + "/ns/net").c_str(), &status);
  return status.st_ino;
}

// A server may also listen for TLS and for the cluster bus. Its title names the port for clients.
uint16_t client_port(const Process& process, const Listeners& listeners) {
  std::string title = process.read("cmdline").value_or("") + " ";
  std::replace(title.begin(), title.end(), '\0', ' ');
  uint16_t lowest = 0;
  for (const auto& [address, port] : listeners.tcp) {
    if (title.find(fmt::format(":{} ", port)) != std::string::npos ||
        title.find(fmt::format(" --port {} ", port)) != std::string::npos) {
      return port;
    }
    if (lowest == 0 || port < lowest) lowest = port;
  }
  return lowest;
}

std::vector<std::string> hosts_to_try(const Process& process, const Listeners& listeners,
                                      uint16_t port, bool shares_network) {
  std::vector<std::string> hosts;
  for (const auto& [address, its_port] : listeners.tcp) {
    if (its_port != port) continue;
    const bool is_ipv6 = address.find(':') != std::string::npos;
    if (address != "0.0.0.0" && address != "::") {
      // Another namespace's loopback is not ours.
      if (shares_network || !is_loopback(address)) hosts.push_back(address);
    } else if (shares_network) {
      hosts.emplace_back(is_ipv6 ? "::1" : "127.0.0.1");
    } else {
      for (std::string& own : outward_addresses(process)) {
        if (is_ipv6 == (own.find(':') != std::string::npos)) hosts.push_back(std::move(own));
      }
    }
  }
  // The kernel lists them in no fixed order, and the first one gives the server its name.
  const auto rank = [](const std::string& host) {
    return std::tuple(host.find(':') != std::string::npos, !is_loopback(host), host);
  };
  std::sort(hosts.begin(), hosts.end(),
            [&](const auto& left, const auto& right) { return rank(left) < rank(right); });
  hosts.resize(std::min(hosts.size(), kMostAddresses));
  return hosts;
}

std::string stable_name(const FoundServer& server, bool shares_network, ino_t network) {
  const Workload& workload = server.workload;
  const std::string place =
      server.port != 0 ? fmt::format(":{}", server.port) : server.addresses.front().host;
  if (!workload.pod.empty()) {
    return fmt::format("pod://{}/{}/{}{}", workload.kubernetes_namespace, workload.pod,
                       workload.container, place);
  }
  const bool has_own_unit = !workload.unit.empty() && !workload.unit.starts_with("user@");
  if (!workload.container.empty() && !(workload.self_named && has_own_unit)) {
    return fmt::format("container://{}{}", workload.container, place);
  }
  if (shares_network) return server.addresses.front().name();
  if (has_own_unit) return fmt::format("unit://{}{}", workload.unit, place);
  return server.port == 0 ? server.addresses.front().name()
                          : fmt::format("netns://{}{}", network, place);
}

}  // namespace

void ServerScan::examine(pid_t pid, Seen& seen) const {
  seen.unreadable = false;
  if (!is_server_program(root_, pid)) return;
  Result<Process> opened = Process::open(root_, pid);
  if (!opened) return;
  const auto process =
      seen.server ? seen.server->process : std::make_shared<const Process>(std::move(*opened));
  const std::string status = process->read("status").value_or("");
  // A save's child has its parent's name and, for a moment, its sockets.
  if (is_server_program(root_, number_after(status, "PPid:").value_or(0))) return;
  const Result<Listeners> listeners = listeners_of(root_, *process);
  seen.unreadable =
      !listeners && (listeners.error().code == EACCES || listeners.error().code == EPERM);
  if (!listeners || (listeners->tcp.empty() && listeners->paths.empty())) return;

  FoundServer server{.process = process,
                     .workload = Workload::identify(root_, process->read("cgroup").value_or(""),
                                                    status_line(status, "NSpid:").size() > 1),
                     .port = client_port(*process, *listeners)};
  if (server.workload.awaits_name && ++seen.looks < kMostScansAwaitingName) {
    seen.stale = true;
    return;
  }
  if (const auto users = status_line(status, "Uid:"); users.size() > 1 && users[0] == users[1]) {
    server.user = parse_int64(users[0]);
  }
  const ino_t network = network_namespace(fmt::format("{}/proc/{}", root_, pid));
  const bool shares_network = network == network_namespace("/proc/self");
  for (std::string& host : hosts_to_try(*process, *listeners, server.port, shares_network)) {
    server.addresses.push_back({.host = std::move(host), .port = server.port});
  }
  if (!listeners->paths.empty()) {
    // It comes first across namespaces, where it needs no route and protected mode lets it in.
    server.addresses.insert(shares_network ? server.addresses.end() : server.addresses.begin(),
                            {Endpoint::Transport::kUnix, listeners->paths.front()});
  }
  for (Endpoint& address : server.addresses) address.owner = {root_, process};
  server.name = stable_name(server, shares_network, network);
  seen.server = std::move(server);
}

std::vector<const FoundServer*> ServerScan::scan() {
  std::map<pid_t, Seen> present;
  for (const pid_t pid : all_pids(root_)) {
    auto known = seen_.extract(pid);
    Seen& seen = known ? present.insert(std::move(known)).position->second : present[pid];
    if (seen.server && !seen.server->process->alive()) seen = {};
    const bool its_turn = seen.age < kYoungScans || (seen.age + pid) % kScansPerTurn == 0;
    if (std::exchange(seen.stale, false) || (!seen.server && its_turn)) examine(pid, seen);
    ++seen.age;
  }
  seen_ = std::move(present);
  std::vector<const FoundServer*> servers;
  for (const auto& [pid, seen] : seen_) {
    if (seen.server) servers.push_back(&*seen.server);
  }
  return servers;
}

void ServerScan::look_again(pid_t pid) {
  if (const auto found = seen_.find(pid); found != seen_.end()) found->second.stale = true;
}

int ServerScan::unreadable() const {
  return static_cast<int>(std::count_if(seen_.begin(), seen_.end(),
                                        [](const auto& each) { return each.second.unreadable; }));
}

}  // namespace cowbell::agent
