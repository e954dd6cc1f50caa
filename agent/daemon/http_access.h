#pragma once

// Who may be answered over HTTP.

#include <set>
#include <string>

#include "agent/daemon/web_config.h"
#include "common/clock.h"

namespace cowbell::agent {

class HttpAccess {
 public:
  enum class Login : uint8_t { kAccepted, kRefused, kTooManyAttempts };

  HttpAccess(WebConfig config, bool on_loopback, const Clock& clock)
      : config_(std::move(config)), on_loopback_(on_loopback), clock_(clock) {}

  // A web page can point its own name at 127.0.0.1, and would then read whatever answers there.
  bool allows_host(std::string_view host_header) const;
  // bcrypt is slow on purpose, so a header that has passed is remembered, and the others may take
  // only a tenth of the time.
  Login check(const std::string& authorization_header);

 private:
  WebConfig config_;
  bool on_loopback_;
  const Clock& clock_;
  std::set<std::string> accepted_;  // Their SHA-256.
  int64_t debt_until_us_ = 0;
};

}  // namespace cowbell::agent
