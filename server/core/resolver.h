#pragma once

// Host names are looked up on a thread of their own, since a name server may take many seconds.

#include <sys/socket.h>

#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "common/result.h"
#include "common/worker.h"

namespace cowbell {

struct SocketAddress {
  int family() const { return storage.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  SocketAddress with_port(int64_t port) const;

  sockaddr_storage storage{};
  socklen_t size = 0;
};

// The addresses of a host, and those of bind-source-addr.
struct Route {
  std::vector<SocketAddress> destinations;  // At least one.
  std::vector<SocketAddress> sources;
};

class Resolver {
 public:
  // Without a worker, it starts one when it meets its first name.
  explicit Resolver(std::unique_ptr<Worker> worker = nullptr) : worker_(std::move(worker)) {}

  // Waits at most `wait`. If the answer has not come by then the error's code is EINPROGRESS, and a
  // later call gets the answer. Numeric addresses never wait. `source` may be empty.
  Result<Route> find(const std::string& host, const std::string& source,
                     std::chrono::milliseconds wait = {});

 private:
  struct Answer {
    Result<Route> route;
    std::chrono::steady_clock::time_point at;
  };

  std::unique_ptr<Worker> worker_;
  std::map<std::pair<std::string, std::string>, std::shared_future<Answer>> lookups_;
};

// A socket that does not block. As in Redis, if none of `sources` can be bound, the kernel chooses.
Result<Descriptor> start_connecting(const SocketAddress& destination,
                                    const std::vector<SocketAddress>& sources);

}  // namespace cowbell
