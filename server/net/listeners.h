#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/result.h"
#include "server/config/server_settings.h"
#include "server/net/poller.h"

namespace cowbell {

// The sockets on which clients arrive.
class Listeners {
 public:
  using Acceptor = std::function<void(Descriptor socket)>;

  Listeners(Poller& poller, Acceptor acceptor) : poller_(poller), acceptor_(std::move(acceptor)) {}
  ~Listeners();

  // Each replaces the sockets of its kind. Port 0 and an empty path mean none.
  Status open_tcp(const NetworkSettings& settings, int64_t port);
  Status open_unix(const NetworkSettings& settings);
  void close();
  bool empty() const { return tcp_.empty() && !unix_; }

 private:
  void watch(int socket);
  void accept_some(int socket);
  void close_tcp();

  Poller& poller_;
  Acceptor acceptor_;
  std::vector<Descriptor> tcp_;
  Descriptor unix_;
  std::string unix_path_;
  // Given up for a moment when descriptors run out, to turn a client away instead of spinning.
  Descriptor spare_;
};

}  // namespace cowbell
