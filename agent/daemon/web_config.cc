#include "agent/daemon/web_config.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "agent/sources/stream.h"
#include "common/kernel.h"
#include "common/text.h"

namespace cowbell::agent {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WebConfig, certificate, key, client_authority,
                                   client_verification, least_version, users, allowed_hosts)

namespace {

using Bio = std::unique_ptr<BIO, int (*)(BIO*)>;
using Certificate = std::unique_ptr<X509, void (*)(X509*)>;

Bio bio_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

std::vector<Certificate> certificates_in(const std::string& pem) {
  std::vector<Certificate> all;
  const Bio bio = bio_of(pem);
  while (X509* next = PEM_read_bio_X509(bio.get(), nullptr, nullptr, nullptr)) {
    all.emplace_back(next, X509_free);
  }
  ERR_clear_error();
  return all;
}

Result<int> choice(const std::string& key, const std::string& text,
                   const std::map<std::string, int>& choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (equals_ignoring_case(name, text)) return value;
    names += (names.empty() ? "" : ", ") + name;
  }
  return fail(fmt::format("{} is one of {}, not {}", key, names, quote(text)));
}

Status take_tls(const YAML::Node& section, const std::filesystem::path& folder, WebConfig& config) {
  for (const auto& entry : section) {
    const auto key = entry.first.as<std::string>();
    const auto take_file = [&](std::string& into) {
      return read_file(folder / entry.second.as<std::string>()).map([&](auto text) {
        into = text;
      });
    };
    const auto take_choice = [&](int& into, const std::map<std::string, int>& choices) {
      return choice(key, entry.second.as<std::string>(), choices).map([&](int it) { into = it; });
    };
    if (key == "cert_file") {
      COWBELL_TRY(take_file(config.certificate));
    } else if (key == "key_file") {
      COWBELL_TRY(take_file(config.key));
    } else if (key == "client_ca_file") {
      COWBELL_TRY(take_file(config.client_authority));
    } else if (key == "client_auth_type") {
      COWBELL_TRY(take_choice(
          config.client_verification,
          {{"NoClientCert", SSL_VERIFY_NONE},
           {"VerifyClientCertIfGiven", SSL_VERIFY_PEER},
           {"RequireAndVerifyClientCert", SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT}}));
    } else if (key == "min_version") {
      COWBELL_TRY(take_choice(config.least_version,
                              {{"TLS12", TLS1_2_VERSION}, {"TLS13", TLS1_3_VERSION}}));
    } else {
      return fail("the agent does not support " + quote(key) + " in tls_server_config");
    }
  }
  if (config.certificate.empty() || config.key.empty()) {
    return fail("tls_server_config needs a cert_file and a key_file that are not empty");
  }
  if (config.client_authority.empty() != (config.client_verification == SSL_VERIFY_NONE)) {
    return fail("client_ca_file and a client_auth_type that verifies go together");
  }
  COWBELL_TRY(config.make_tls_context());
  return {};
}

Status take_users(const YAML::Node& section, WebConfig& config) {
  if (!section.IsMap()) return fail("basic_auth_users holds lines of NAME: HASH");
  for (const auto& entry : section) {
    const auto name = entry.first.as<std::string>();
    const std::string& hash = config.users[name] = entry.second.as<std::string>();
    if (hash.size() != 60 || !glob_matches("$2[aby]$[0-3][0-9]$*", hash)) {
      return fail("the password of " + quote(name) + " is not a bcrypt hash; see htpasswd -nB");
    }
  }
  return {};
}

Result<WebConfig> parse_web_config(const std::string& text,
                                   const std::filesystem::path& folder) try {
  WebConfig config;
  const YAML::Node top = YAML::Load(text);
  if (!top.IsMap() && !top.IsNull())
    return fail("it holds no tls_server_config or basic_auth_users");
  for (const auto& entry : top) {
    const auto key = entry.first.as<std::string>();
    if (key == "tls_server_config") {
      COWBELL_TRY(take_tls(entry.second, folder, config));
    } else if (key == "basic_auth_users") {
      COWBELL_TRY(take_users(entry.second, config));
    } else {
      return fail("the agent does not support " + quote(key));
    }
  }
  return config;
} catch (const YAML::Exception& error) {
  return fail(fmt::format("line {}: {}", error.mark.line + 1, error.msg));
}

}  // namespace

Result<WebConfig> WebConfig::load(const std::string& path) {
  if (path.empty()) return WebConfig();
  const Result<std::string> text = read_file(path);
  COWBELL_TRY(text);
  Result<WebConfig> config = parse_web_config(*text, std::filesystem::path(path).parent_path());
  return config ? config : fail(path + ": " + config.error().message);
}

WebConfig WebConfig::from_json_text(std::string_view text) { return nlohmann::json::parse(text); }

std::string WebConfig::to_json_text() const {
  return nlohmann::json(*this).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Result<std::shared_ptr<ssl_ctx_st>> WebConfig::make_tls_context() const {
  if (!uses_tls()) return nullptr;
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) return tls_failure("cannot start TLS");
  const std::vector<Certificate> chain = certificates_in(certificate);
  if (chain.empty()) return fail("cert_file holds no certificate");
  if (SSL_CTX_use_certificate(context.get(), chain[0].get()) != 1) {
    return tls_failure("cannot use cert_file");
  }
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context.get(), chain[i].get());
  // The empty passphrase keeps OpenSSL from asking the terminal for one.
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> private_key(
      PEM_read_bio_PrivateKey(bio_of(key).get(), nullptr, nullptr, const_cast<char*>("")),
      EVP_PKEY_free);
  if (!private_key || SSL_CTX_use_PrivateKey(context.get(), private_key.get()) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return tls_failure("cannot use key_file");
  }
  const std::vector<Certificate> authorities = certificates_in(client_authority);
  if (authorities.empty() != client_authority.empty()) {
    return fail("client_ca_file holds no certificate");
  }
  for (const Certificate& authority : authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  }
  SSL_CTX_set_verify(context.get(), client_verification, nullptr);
  SSL_CTX_set_min_proto_version(context.get(), std::max(least_version, TLS1_2_VERSION));
  // A resumed session would skip the check of the client's certificate.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

}  // namespace cowbell::agent
