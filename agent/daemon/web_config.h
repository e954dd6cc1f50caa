#pragma once

// TLS and passwords for the agent's own port, from a file in the format that Prometheus's
// exporters take as --web.config.file.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/result.h"

struct ssl_ctx_st;

namespace cowbell::agent {

struct WebConfig {
  // Reads the files that it names, and checks that they work. No path means plain, open HTTP.
  static Result<WebConfig> load(const std::string& path);
  static WebConfig from_json_text(std::string_view text);
  std::string to_json_text() const;

  bool uses_tls() const { return !certificate.empty(); }
  // Null without TLS.
  Result<std::shared_ptr<ssl_ctx_st>> make_tls_context() const;

  // PEM text, not paths: the HTTP process opens no file.
  std::string certificate;
  std::string key;
  std::string client_authority;
  int client_verification = 0;  // OpenSSL's SSL_VERIFY flags.
  int least_version = 0;
  std::map<std::string, std::string> users;  // bcrypt hashes, by name.
  std::vector<std::string> allowed_hosts;    // Besides loopback's own names.
};

}  // namespace cowbell::agent
