#pragma once

#include <memory>
#include <string_view>

#include "common/descriptor.h"

namespace cowbell {

struct Transfer {
  enum class Outcome {
    kDone,  // At least one byte moved.
    kNeedsReadable,
    kNeedsWritable,
    kEnded,  // The peer will send no more.
    kFailed,
  };

  Outcome outcome;
  size_t bytes = 0;
};

// A stream of bytes over a socket that does not block, and that may still be connecting.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual int descriptor() const = 0;
  // `room` is at least 64 KB. It must leave no input behind that epoll would not report.
  virtual Transfer read(char* into, size_t room) = 0;
  // A retry begins with the same bytes, though perhaps at another address and with more after them.
  virtual Transfer write(std::string_view bytes) = 0;
};

std::unique_ptr<Transport> plain_transport(Descriptor socket);

}  // namespace cowbell
