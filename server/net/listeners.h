#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/result.h"
#include "server/config/server_settings.h"
#include "server/core/resolver.h"
#include "server/net/poller.h"

namespace cowbell {

// The sockets on which clients arrive.
class Listeners {
 public:
  using Acceptor = std::function<void(Descriptor socket)>;

  Listeners(Poller& poller, Resolver& resolver, Acceptor acceptor)
      : poller_(poller), resolver_(resolver), acceptor_(std::move(acceptor)) {}
  ~Listeners();

  // Each replaces the sockets of its kind. Port 0 and an empty path mean none. `wait` is how long
  // the look-up of a host name in `bind` may take.
  Status open_tcp(const NetworkSettings& settings, int64_t port, std::chrono::milliseconds wait);
  Status open_unix(const NetworkSettings& settings);
  void close();
  bool empty() const { return tcp_.empty() && !unix_; }

 private:
  Result<SocketAddress> address_of(const std::string& name, std::chrono::milliseconds wait);
  void watch(int socket);
  void accept_some(int socket);
  void close_tcp();

  Poller& poller_;
  Resolver& resolver_;
  Acceptor acceptor_;
  // Used while the name server is slow, so that a CONFIG SET that fails can always be undone.
  std::map<std::string, SocketAddress> last_known_;
  std::vector<Descriptor> tcp_;
  Descriptor unix_;
  std::string unix_path_;
  // Given up for a moment when descriptors run out, to turn a client away instead of spinning.
  Descriptor spare_;
};

}  // namespace cowbell
