#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "common/result.h"

namespace cowbell {

struct Client;
class LinkPeer;

// What commands need of the event loop that runs them.
class Host {
 public:
  virtual ~Host() = default;
  // One turn of the loop that does not wait, from inside a load or a long script. It leaves the
  // running client alone, and tells the service manager that the server is alive.
  virtual void serve_meanwhile() = 0;
  // Tells the service manager the same without serving anyone, during a save in the foreground.
  virtual void keep_alive() = 0;
  // Causes a turn soon. Any thread may call it.
  virtual void wake() = 0;
  // Tells the service manager that the final save begins, or that it failed and service goes on.
  virtual void announce_stopping(bool stopping) = 0;
  // Whether a service manager started the server, and so may start it again after a crash.
  virtual bool is_supervised() const = 0;
  // Ends the loop after this turn.
  virtual void stop() = 0;
  // Applies timeouts and buffer limits to some connections, so that each is seen once a second.
  virtual void inspect_connections(int64_t hz) = 0;

  // Calls back in each turn in which the descriptor is readable. Unwatch it before closing it.
  virtual void watch(int descriptor, std::function<void()> on_readable) = 0;
  virtual void unwatch(int descriptor) = 0;
  // Starts connecting to a primary. What it sends goes to `peer`. A failure may also come later,
  // as the client's going. One whose code is EINPROGRESS means that it should be called again.
  virtual Result<Client*> dial(const std::string& host, int64_t port, LinkPeer& peer) = 0;
};

}  // namespace cowbell
