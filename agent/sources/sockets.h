#pragma once

// A process's sockets. The tables are those of its own network namespace, so all this holds for
// containers too.

#include <cstdint>
#include <string>
#include <vector>

#include "agent/sources/process.h"

namespace cowbell::agent {

struct Listeners {
  struct Tcp {
    std::string address;  // "0.0.0.0" or "::" for all.
    uint16_t port = 0;
  };

  std::vector<Tcp> tcp;
  std::vector<std::string> paths;  // Of Unix sockets, as the process sees them.
};

Result<Listeners> listeners_of(const std::string& root, const Process& process);

// The addresses of its network namespace at which another namespace might reach it.
std::vector<std::string> outward_addresses(const Process& process);

// Whether it listens where the connected TCP `socket` leads, and has accepted that connection.
Result<bool> accepted_connection(const std::string& root, const Process& process, int socket);

}  // namespace cowbell::agent
