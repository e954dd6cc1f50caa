#include "server/net/tls.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cstring>
#include <sstream>

#include "common/log.h"
#include "common/text.h"
#include "server/config/settings.h"

namespace cowbell {
namespace {

using TlsContext = std::shared_ptr<SSL_CTX>;

// The first of OpenSSL's errors is the cause, and the rest only where it was noticed.
std::string take_tls_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (code == 0) return std::strerror(errno);
  const char* reason =
      ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

Failure tls_failure(std::string_view directive, std::string_view value) {
  return fail(fmt::format("cannot use {} {}: {}", directive, value, take_tls_error()));
}

class TlsTransport final : public Transport {
 public:
  TlsTransport(SSL_CTX* context, Descriptor socket, bool is_server)
      : socket_(std::move(socket)), session_(SSL_new(context), SSL_free), is_server_(is_server) {
    SSL_set_fd(session_.get(), socket_.get());
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(session_.get());
  }
  ~TlsTransport() override {
    if (!failed_ && SSL_is_init_finished(session_.get()) != 0) SSL_shutdown(session_.get());
    ERR_clear_error();
  }

  int descriptor() const override { return socket_.get(); }

  // Takes only whole records, since epoll would not report the rest of one.
  Transfer read(char* into, size_t room) override {
    size_t total = 0;
    while (room - total >= SSL3_RT_MAX_PLAIN_LENGTH) {
      size_t got = 0;
      const Transfer::Outcome outcome =
          attempt([&] { return SSL_read_ex(session_.get(), into + total, room - total, &got); });
      total += got;
      if (outcome == Transfer::Outcome::kDone) continue;
      if (total == 0) return {outcome};
      // The end is told at the next read, which this makes epoll ask for.
      if (outcome == Transfer::Outcome::kEnded || failed_) shutdown(socket_.get(), SHUT_RD);
      break;
    }
    return {Transfer::Outcome::kDone, total};
  }

  Transfer write(std::string_view bytes) override {
    size_t sent = 0;
    const Transfer::Outcome outcome =
        attempt([&] { return SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &sent); });
    return {outcome, sent};
  }

 private:
  template <typename Operation>
  Transfer::Outcome attempt(Operation operation) {
    if (failed_) return Transfer::Outcome::kFailed;
    switch (SSL_get_error(session_.get(), operation())) {
      case SSL_ERROR_NONE: return Transfer::Outcome::kDone;
      case SSL_ERROR_WANT_READ: return Transfer::Outcome::kNeedsReadable;
      case SSL_ERROR_WANT_WRITE: return Transfer::Outcome::kNeedsWritable;
      case SSL_ERROR_ZERO_RETURN: return Transfer::Outcome::kEnded;
      default:
        failed_ = true;
        // Anyone can make a client's handshake fail, so that must not be able to fill the log.
        log::write(is_server_ ? log::Level::kVerbose : log::Level::kWarning,
                   fmt::format("TLS with {} failed: {}", is_server_ ? "a client" : "the primary",
                               take_tls_error()));
        return Transfer::Outcome::kFailed;
    }
  }

  Descriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> session_;
  bool is_server_;
  bool failed_ = false;
};

// The options that turn off the versions not named.
Result<uint64_t> excluded_protocols(const std::string& names) {
  uint64_t excluded =
      SSL_OP_NO_SSLv3 | SSL_OP_NO_TLSv1 | SSL_OP_NO_TLSv1_1 | SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3;
  std::istringstream words(names.empty() ? "tlsv1.2 tlsv1.3" : to_lower(names));
  for (std::string word; words >> word;) {
    const uint64_t version = word == "tlsv1"     ? SSL_OP_NO_TLSv1
                             : word == "tlsv1.1" ? SSL_OP_NO_TLSv1_1
                             : word == "tlsv1.2" ? SSL_OP_NO_TLSv1_2
                             : word == "tlsv1.3" ? SSL_OP_NO_TLSv1_3
                                                 : 0;
    if (version == 0) return fail("tls-protocols takes TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
    excluded &= ~version;
  }
  return excluded;
}

Status load_identity(SSL_CTX* context, std::string_view prefix, const std::string& certificate,
                     const std::string& key, std::string passphrase) {
  if (certificate.empty() || key.empty())
    return fail(fmt::format("TLS needs both {0}cert-file and {0}key-file", prefix));
  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    return tls_failure(fmt::format("{}cert-file", prefix), certificate);
  }
  // Given even when empty, or OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb_userdata(context, passphrase.data());
  const int loaded = SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM);
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
  if (loaded != 1 || SSL_CTX_check_private_key(context) != 1)
    return tls_failure(fmt::format("{}key-file", prefix), key);
  return {};
}

// What the two ends have in common.
Result<TlsContext> new_tls_context(const TlsSettings& settings) {
  const Result<uint64_t> excluded = excluded_protocols(settings.protocols);
  COWBELL_TRY(excluded);
  const TlsContext owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  // RESP frames its own messages, so an end without notice cannot pass off a cut one as whole.
  SSL_CTX_set_options(context, *excluded | SSL_OP_NO_COMPRESSION | SSL_OP_NO_RENEGOTIATION |
                                   SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  if (!settings.ca_cert_file.empty() &&
      SSL_CTX_load_verify_file(context, settings.ca_cert_file.c_str()) != 1) {
    return tls_failure("tls-ca-cert-file", settings.ca_cert_file);
  }
  if (!settings.ca_cert_dir.empty() &&
      SSL_CTX_load_verify_dir(context, settings.ca_cert_dir.c_str()) != 1) {
    return tls_failure("tls-ca-cert-dir", settings.ca_cert_dir);
  }
  if (!settings.ciphers.empty() &&
      SSL_CTX_set_cipher_list(context, settings.ciphers.c_str()) != 1) {
    return tls_failure("tls-ciphers", settings.ciphers);
  }
  if (!settings.ciphersuites.empty() &&
      SSL_CTX_set_ciphersuites(context, settings.ciphersuites.c_str()) != 1) {
    return tls_failure("tls-ciphersuites", settings.ciphersuites);
  }
  return owner;
}

Status load_dh_parameters(SSL_CTX* context, const std::string& path) {
  if (path.empty()) {
    SSL_CTX_set_dh_auto(context, 1);
    return {};
  }
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(path.c_str(), "r"), BIO_free);
  EVP_PKEY* parameters = file ? PEM_read_bio_Parameters(file.get(), nullptr) : nullptr;
  if (parameters != nullptr && SSL_CTX_set0_tmp_dh_pkey(context, parameters) == 1) return {};
  EVP_PKEY_free(parameters);
  return tls_failure("tls-dh-params-file", path);
}

Status set_up_server(SSL_CTX* context, const TlsSettings& settings) {
  COWBELL_TRY(load_identity(context, "tls-", settings.cert_file, settings.key_file,
                            settings.key_file_pass));
  if (settings.auth_clients != ClientCertificates::kNo) {
    const int required =
        settings.auth_clients == ClientCertificates::kYes ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | required, nullptr);
  }
  if (settings.prefer_server_ciphers) SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
  constexpr unsigned char kSessionContext[] = "cowbell";
  SSL_CTX_set_session_id_context(context, kSessionContext, sizeof kSessionContext);
  SSL_CTX_set_session_cache_mode(
      context, settings.session_caching ? SSL_SESS_CACHE_SERVER : SSL_SESS_CACHE_OFF);
  SSL_CTX_sess_set_cache_size(context, settings.session_cache_size);
  SSL_CTX_set_timeout(context, settings.session_cache_timeout);
  return load_dh_parameters(context, settings.dh_params_file);
}

Status set_up_client(SSL_CTX* context, const TlsSettings& settings) {
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (settings.client_cert_file.empty() && settings.client_key_file.empty()) {
    return load_identity(context, "tls-", settings.cert_file, settings.key_file,
                         settings.key_file_pass);
  }
  return load_identity(context, "tls-client-", settings.client_cert_file, settings.client_key_file,
                       settings.client_key_file_pass);
}

}  // namespace

Status Tls::configure(const Settings& settings) {
  const TlsSettings& tls = settings.tls;
  if (tls.port == 0 && !settings.replication.tls_replication) return {};
  const bool verifies =
      tls.auth_clients != ClientCertificates::kNo || settings.replication.tls_replication;
  if (verifies && tls.ca_cert_file.empty() && tls.ca_cert_dir.empty()) {
    return fail("tls-auth-clients and tls-replication need tls-ca-cert-file or tls-ca-cert-dir");
  }
  const Result<TlsContext> server = new_tls_context(tls);
  COWBELL_TRY(server);
  COWBELL_TRY(set_up_server(server->get(), tls));
  const Result<TlsContext> client = new_tls_context(tls);
  COWBELL_TRY(client);
  COWBELL_TRY(set_up_client(client->get(), tls));
  server_ = *server;
  client_ = *client;
  return {};
}

std::unique_ptr<Transport> Tls::accept(Descriptor socket) const {
  return std::make_unique<TlsTransport>(server_.get(), std::move(socket), true);
}

std::unique_ptr<Transport> Tls::connect(Descriptor socket) const {
  return std::make_unique<TlsTransport>(client_.get(), std::move(socket), false);
}

}  // namespace cowbell
