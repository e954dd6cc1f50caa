#pragma once

// TLS for clients that arrive on tls-port, and for the link to a primary.

#include <memory>

#include "common/result.h"
#include "server/net/transport.h"

struct ssl_ctx_st;

namespace cowbell {

struct Settings;

class Tls {
 public:
  // Reads the certificates, if anything uses TLS. A failure leaves those that were in use, and
  // connections that are open always keep theirs.
  Status configure(const Settings& settings);

  // Each requires that configure() has succeeded with TLS in use. The handshake is part of the
  // first reads and writes.
  std::unique_ptr<Transport> accept(Descriptor socket) const;
  std::unique_ptr<Transport> connect(Descriptor socket) const;

 private:
  std::shared_ptr<ssl_ctx_st> server_;
  std::shared_ptr<ssl_ctx_st> client_;
};

}  // namespace cowbell
