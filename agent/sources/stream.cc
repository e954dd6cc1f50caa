#include "agent/sources/stream.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "agent/sources/foreign_file.h"
#include "agent/sources/socket_owner.h"
#include "common/clock.h"

namespace cowbell::agent {
namespace {

using TlsContext = std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)>;

Status await_socket(int socket, short events, const Deadline& deadline) {
  pollfd wanted{socket, events, 0};
  int ready = 0;
  while ((ready = poll(&wanted, 1, deadline.remaining_ms())) < 0) {
    if (errno != EINTR) return fail_errno("cannot wait for the server", errno);
  }
  if (ready == 0) return Failure(Error{"the server does not answer", ETIMEDOUT});
  return {};
}

// The kernel's own ETIMEDOUT means that the peer is gone, and no answer will come.
Failure socket_failure(std::string_view what, int code) {
  Failure failure = fail_errno(what, code);
  if (code == ETIMEDOUT || code == EACCES) failure.value().code = ECONNABORTED;
  return failure;
}

Result<Descriptor> connect_address(const sockaddr* address, socklen_t size,
                                   const Deadline& deadline) {
  Descriptor socket(::socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return socket_failure("cannot make a socket", errno);
  int error = ::connect(socket.get(), address, size) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    socklen_t length = sizeof(error);
    error = ETIMEDOUT;
    if (await_socket(socket.get(), POLLOUT, deadline)) {
      getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
    }
  }
  if (error != 0) return socket_failure("cannot connect", error);
  return socket;
}

Result<Descriptor> connect_unix(const Endpoint& endpoint, const Deadline& deadline) {
  std::string path = endpoint.host;
  Result<Descriptor> located;
  if (const auto& [root, owner] = endpoint.owner; owner) {
    located = locate_file_of(root, *owner, path);
    if (!located) return socket_failure("cannot find " + path, located.error().code);
    path = "/proc/self/fd/" + std::to_string(located->get());
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return connect_address(reinterpret_cast<sockaddr*>(&address), sizeof(address), deadline);
}

Result<Descriptor> connect_tcp(const Endpoint& endpoint, const Deadline& deadline) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (const int error = getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(),
                                    &hints, &addresses)) {
    return fail("cannot resolve " + endpoint.host + ": " + gai_strerror(error));
  }
  Result<Descriptor> socket = fail("no address");
  for (const addrinfo* next = addresses; next != nullptr && !socket; next = next->ai_next) {
    socket = connect_address(next->ai_addr, next->ai_addrlen, deadline);
  }
  freeaddrinfo(addresses);
  if (!socket) return socket;
  // A stopped server's kernel still acknowledges; a host that has vanished does not.
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket->get(), level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 15'000);
  return socket;
}

Result<TlsContext> make_tls_context(const TlsFiles& files) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return tls_failure("cannot start TLS");
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (files.ca.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), files.ca.c_str()) != 1) {
    return tls_failure("cannot load " + files.ca);
  }
  if (files.certificate.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.certificate.c_str()) != 1) {
    return tls_failure("cannot load " + files.certificate);
  }
  const std::string& key = files.key.empty() ? files.certificate : files.key;
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1) {
    return tls_failure("cannot load a key from " + key);
  }
  return context;
}

}  // namespace

Deadline::Deadline(int timeout_ms)
    : monotonic_us_(SystemClock().monotonic_us() + int64_t{timeout_ms} * 1000) {}

int Deadline::remaining_ms() const {
  return static_cast<int>(
      std::max<int64_t>(0, (monotonic_us_ - SystemClock().monotonic_us() + 999) / 1000));
}

Failure tls_failure(const std::string& what) {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  const char* reason =
      ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return fail(what + ": " + (reason != nullptr ? reason : "the connection was closed"));
}

Status load_tls_files(const TlsFiles& files, Endpoint& endpoint) {
  Result<TlsContext> context = make_tls_context(files);
  COWBELL_TRY(context);
  endpoint.transport = Endpoint::Transport::kTls;
  endpoint.tls = files;
  endpoint.tls_context = std::move(*context);
  return {};
}

void Stream::FreeTls::operator()(ssl_st* tls) const { SSL_free(tls); }

Result<Stream> Stream::connect(const Endpoint& endpoint, const Deadline& deadline) {
  Result<Descriptor> socket = endpoint.transport == Endpoint::Transport::kUnix
                                  ? connect_unix(endpoint, deadline)
                                  : connect_tcp(endpoint, deadline);
  COWBELL_TRY(socket);
  if (const auto& [root, owner] = endpoint.owner; owner) {
    COWBELL_TRY(confirm_socket_owner(root, socket->get(), *owner, deadline.remaining_ms()));
  }
  Stream stream;
  stream.socket_ = std::move(*socket);
  if (endpoint.transport == Endpoint::Transport::kTls) {
    COWBELL_TRY(stream.start_tls(endpoint, deadline));
  }
  return stream;
}

Status Stream::start_tls(const Endpoint& endpoint, const Deadline& deadline) {
  if (!endpoint.tls_context) return fail("the target's TLS files were not loaded");
  const std::string& name =
      endpoint.tls.server_name.empty() ? endpoint.host : endpoint.tls.server_name;
  tls_.reset(SSL_new(endpoint.tls_context.get()));
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1 ||
      SSL_set1_host(tls_.get(), name.c_str()) != 1) {
    return tls_failure("cannot start TLS");
  }
  // RFC 6066 allows only a DNS name here.
  if (!is_ip_address(name)) SSL_set_tlsext_host_name(tls_.get(), name.c_str());
  const auto note_request = [](SSL* /*tls*/, void* asked) {
    *static_cast<bool*>(asked) = true;
    return 1;
  };
  SSL_set_cert_cb(tls_.get(), note_request, certificate_in_doubt_.get());
  for (int returned = 0; (returned = SSL_connect(tls_.get())) != 1;) {
    COWBELL_TRY(await_tls(returned, deadline));
  }
  return {};
}

Status Stream::await_tls(int returned, const Deadline& deadline) {
  const int error = SSL_get_error(tls_.get(), returned);
  if (error == SSL_ERROR_WANT_READ) return await_socket(socket_.get(), POLLIN, deadline);
  if (error == SSL_ERROR_WANT_WRITE) return await_socket(socket_.get(), POLLOUT, deadline);
  if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
    ERR_clear_error();
    return Failure(Error{std::string("the server's certificate is not trusted: ") +
                             X509_verify_cert_error_string(verdict),
                         EACCES});
  }
  // In TLS 1.3 this refusal comes after the handshake, as an alert or as a reset, whichever is
  // first.
  if (*certificate_in_doubt_) {
    ERR_clear_error();
    return Failure(Error{SSL_get_certificate(tls_.get()) == nullptr
                             ? "the server wants a client certificate; use --tls-cert and --tls-key"
                             : "the server refused the agent's certificate",
                         EACCES});
  }
  return tls_failure("TLS failed");
}

Status Stream::write(std::string_view bytes, const Deadline& deadline) {
  while (!bytes.empty()) {
    const ssize_t sent = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                              : send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent > 0) {
      bytes.remove_prefix(sent);
    } else if (tls_) {
      COWBELL_TRY(await_tls(static_cast<int>(sent), deadline));
    } else if (errno == EAGAIN) {
      COWBELL_TRY(await_socket(socket_.get(), POLLOUT, deadline));
    } else {
      return socket_failure("the connection broke", errno);
    }
  }
  return {};
}

Result<size_t> Stream::read(std::span<char> into, const Deadline& deadline) {
  while (tls_) {
    const int size = SSL_read(tls_.get(), into.data(), static_cast<int>(into.size()));
    if (size > 0) {
      *certificate_in_doubt_ = false;
      return size;
    }
    COWBELL_TRY(await_tls(size, deadline));
  }
  while (true) {
    COWBELL_TRY(await_socket(socket_.get(), POLLIN, deadline));
    const ssize_t size = recv(socket_.get(), into.data(), into.size(), 0);
    if (size > 0) return size;
    if (size == 0) return fail("the server closed the connection");
    if (errno != EAGAIN) return socket_failure("the connection broke", errno);
  }
}

}  // namespace cowbell::agent
