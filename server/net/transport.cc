#include "server/net/transport.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>

namespace cowbell {
namespace {

// These call the kernel directly: in a process with threads, libc's wrappers add two atomic
// operations each for cancellation, which is never used here.
class PlainTransport final : public Transport {
 public:
  explicit PlainTransport(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const override { return socket_.get(); }
  Transfer read(char* into, size_t room) override {
    // The kernel counts read, unlike recv, for each thread, which tells the agent's probes that
    // the loop is turning.
    return outcome(syscall(SYS_read, socket_.get(), into, room), Transfer::Outcome::kNeedsReadable);
  }
  Transfer write(std::string_view bytes) override {
    return outcome(
        syscall(SYS_sendto, socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0),
        Transfer::Outcome::kNeedsWritable);
  }

 private:
  static Transfer outcome(ssize_t result, Transfer::Outcome if_not_ready) {
    if (result > 0) return {Transfer::Outcome::kDone, size_t(result)};
    if (result == 0) return {Transfer::Outcome::kEnded};
    return {errno == EAGAIN || errno == EINTR ? if_not_ready : Transfer::Outcome::kFailed};
  }

  Descriptor socket_;
};

}  // namespace

std::unique_ptr<Transport> plain_transport(Descriptor socket) {
  return std::make_unique<PlainTransport>(std::move(socket));
}

}  // namespace cowbell
