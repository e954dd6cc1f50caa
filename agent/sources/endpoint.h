#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/result.h"

struct ssl_ctx_st;

namespace cowbell::agent {

class Process;

struct TlsFiles {
  std::string ca;  // Empty: trust the system's authorities.
  std::string certificate;
  std::string key;
  std::string server_name;  // What the certificate must name. Empty: the host.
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
  std::string password_file;  // Where that came from, unless from the environment.
  TlsFiles tls;
  // Those files as they were when they were checked.
  std::shared_ptr<ssl_ctx_st> tls_context;
  // If it is set, nothing is sent before that process is seen to hold the other end.
  struct Owner {
    std::string root;
    std::shared_ptr<const Process> process;
  } owner;
};

bool is_ip_address(const std::string& host);
bool is_loopback(const std::string& host);

}  // namespace cowbell::agent
