#pragma once

// Finds the Redis, Valkey, Cowbell and Sentinel processes that /proc shows. It only reads /proc,
// so it costs other processes nothing, and it says nothing to any server.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/sources/endpoint.h"
#include "agent/sources/process.h"
#include "agent/sources/workload.h"

namespace cowbell::agent {

struct FoundServer {
  std::shared_ptr<const Process> process;
  // The same from one run of the server to the next: its URL, or container://NAME:PORT and the
  // like.
  std::string name;
  Workload workload;
  std::optional<uid_t> user;  // Nothing if its real and effective users differ.
  uint16_t port = 0;          // 0 if it has only a Unix socket.
  // Where the agent may be able to reach it, the likeliest first. Each names `process` as its
  // owner.
  std::vector<Endpoint> addresses;
};

class ServerScan {
 public:
  explicit ServerScan(std::string root) : root_(std::move(root)) {}

  // Call it about once a second. The servers come in the order of their pids.
  std::vector<const FoundServer*> scan();
  // Has the next scan read this server's sockets again.
  void look_again(pid_t pid);
  // Servers that the latest scan had to leave out, for want of a capability.
  int unreadable() const;

 private:
  struct Seen {
    int64_t age = 0;    // In scans.
    int64_t looks = 0;  // At its sockets.
    bool unreadable = false;
    bool stale = false;
    std::optional<FoundServer> server;
  };

  void examine(pid_t pid, Seen& seen) const;

  std::string root_;
  std::map<pid_t, Seen> seen_;
};

}  // namespace cowbell::agent
