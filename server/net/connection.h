#pragma once

// A socket, with TLS if it has that, and its place in a poller. It knows nothing of clients or
// requests. One thread uses it at a time: an I/O thread, or the command thread.

#include <cstdint>
#include <memory>

#include "server/net/poller.h"
#include "server/net/transport.h"

namespace cowbell {

class Connection {
 public:
  static constexpr size_t kReadBytes = size_t{64} << 10;

  enum class Readiness { kNoInput, kInput, kBroken };
  struct Written {
    size_t bytes = 0;
    size_t calls = 0;
    bool failed = false;
  };

  explicit Connection(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}
  ~Connection() { unwatch(); }

  int descriptor() const { return transport_->descriptor(); }
  void watch(Poller& poller, Poller::Handler& handler);
  void unwatch();
  // Give it all the events that the handler gets.
  Readiness take_events(uint32_t events);
  // After reading or writing: has the poller report what these are now waiting for.
  void update_interest(bool wants_input);

  // Up to kReadBytes.
  Transfer read(char* into);
  // As much as the socket takes. The next call must begin with the rest.
  Written write(std::string_view bytes);

 private:
  std::unique_ptr<Transport> transport_;
  Poller* poller_ = nullptr;
  uint32_t interest_ = 0;
  bool read_needs_writable_ = false;
  bool write_needs_writable_ = false;
};

}  // namespace cowbell
