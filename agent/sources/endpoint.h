#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell::agent {

struct TlsFiles {
  std::string ca;  // Empty: trust the system's authorities.
  std::string certificate;
  std::string key;
};

// Where a server is, and how to be let in.
struct Endpoint {
  enum class Transport : uint8_t { kTcp, kTls, kUnix };

  // redis://[user@]host[:port], rediss://... or unix://[user@]/path. A URL that holds a password
  // is refused, and no error repeats it.
  static Result<Endpoint> parse(std::string_view url);
  // The URL without its user: the value of the `target` label.
  std::string name() const;

  Transport transport = Transport::kTcp;
  std::string host;  // The socket's path, for kUnix.
  uint16_t port = 6379;
  std::string user;
  std::string password;
  TlsFiles tls;
};

}  // namespace cowbell::agent
