#pragma once

#include <memory>
#include <string>

#include "agent/outputs/exposition.h"
#include "common/result.h"

struct mg_context;

namespace cowbell::agent {

// Serves /metrics, /healthz, /api/v1 and the status page. It answers only GET and HEAD, and reads
// no files.
class HttpServer {
 public:
  // `exposition` must outlive the server, and no longer change.
  static Result<HttpServer> start(const std::string& address, const Exposition& exposition);
  // The address, with the port that the system chose if it was given as 0.
  const std::string& address() const { return address_; }

 private:
  struct Stop {
    void operator()(mg_context* context) const;
  };

  std::unique_ptr<mg_context, Stop> context_;
  std::string address_;
};

}  // namespace cowbell::agent
