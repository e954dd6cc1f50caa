#pragma once

// All that a client knows of its connection. Sockets, TLS and the event loop are in server/net.

#include <string>

#include "server/store/memory/buffer.h"

namespace cowbell {

struct LinkFacts {
  std::string address;  // "ip:port", or "path:0" for a Unix socket.
  std::string local_address;
  int descriptor = -1;
  bool is_unix = false;
  bool is_local = false;  // Loopback or a Unix socket.
};

// Replies that have left the client's buffer for an I/O thread, and still wait there.
struct UnsentOutput {
  size_t bytes = 0;
  size_t memory = 0;
};

// The other end of a link on which bytes flow that are not requests and replies.
class LinkPeer {
 public:
  virtual ~LinkPeer() = default;
  // Given all input that has not been consumed; returns how much of it now is.
  virtual size_t on_input(std::string_view input) = 0;
};

// The connection behind a client.
class ClientLink {
 public:
  virtual ~ClientLink() = default;
  virtual const LinkFacts& facts() const = 0;
  virtual const Buffer& input() const = 0;
  virtual UnsentOutput unsent() const { return {}; }
  // Call after changing a client outside its own command. At the end of the turn its output is
  // sent, its requests are taken up again if it is no longer waiting, or it is closed.
  virtual void wake() = 0;
  // Has the loop take another turn once all the output that there is has been sent.
  virtual void turn_when_drained() = 0;
};

}  // namespace cowbell
