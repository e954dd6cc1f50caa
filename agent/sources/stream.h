#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "agent/sources/endpoint.h"
#include "common/descriptor.h"
#include "common/result.h"

struct ssl_st;

namespace cowbell::agent {

// The moment at which a wait gives up.
class Deadline {
 public:
  explicit Deadline(int timeout_ms);
  int remaining_ms() const;

 private:
  int64_t monotonic_us_;
};

// Bytes to and from a server, over TCP, TLS or a Unix socket. A failure's code is ETIMEDOUT only
// if the server accepted the connection and has not answered.
class Stream {
 public:
  static Result<Stream> connect(const Endpoint& endpoint, const Deadline& deadline);

  Status write(std::string_view bytes, const Deadline& deadline);
  // At least one byte.
  Result<size_t> read(std::span<char> into, const Deadline& deadline);
  int descriptor() const { return socket_.get(); }

 private:
  struct FreeTls {
    void operator()(ssl_st* tls) const;
  };

  Status start_tls(const Endpoint& endpoint, const Deadline& deadline);
  // Waits until the TLS call that gave `returned` is worth repeating.
  Status await_tls(int returned, const Deadline& deadline);

  Descriptor socket_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  // From the server's request for a certificate until its first answer. The address is OpenSSL's.
  std::unique_ptr<bool> certificate_in_doubt_ = std::make_unique<bool>(false);
};

// Makes `endpoint` speak TLS with these files. Fails if a certificate or the key cannot be loaded.
Status load_tls_files(const TlsFiles& files, Endpoint& endpoint);
// "<what>: <OpenSSL's latest error>".
Failure tls_failure(const std::string& what);

}  // namespace cowbell::agent
