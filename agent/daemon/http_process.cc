#include "agent/daemon/http_process.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <optional>

#include "agent/daemon/http_access.h"
#include "agent/daemon/http_channel.h"
#include "agent/sources/confinement.h"
#include "agent/sources/endpoint.h"

namespace cowbell::agent {
namespace {

constexpr int kIdleSeconds = 30;
constexpr size_t kMostWaitingRequests = 256;
constexpr size_t kMostUnreadBytes = 128 << 20;

bool listens_on_loopback() {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  getsockname(kHttpListener, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return is_loopback(host.data());
}

std::string header_of(evhttp_request* request, const char* name) {
  const char* value = evhttp_find_header(evhttp_request_get_input_headers(request), name);
  return value != nullptr ? value : "";
}

// Its names and values, decoded, each ended by NUL.
std::optional<std::string> query_of(const evhttp_uri* uri) {
  const char* text = evhttp_uri_get_query(uri);
  evkeyvalq pairs{};
  if (evhttp_parse_query_str(text != nullptr ? text : "", &pairs) != 0) return std::nullopt;
  std::string query;
  for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next) {
    query.append(pair->key).append(1, '\0').append(pair->value).append(1, '\0');
  }
  evhttp_clear_headers(&pairs);
  return query;
}

// Without descriptors the listener would stay readable, and the loop would spin.
void pause_accepting(evconnlistener* listener, void* /*http*/) {
  evconnlistener_disable(listener);
  const timeval pause{0, 100'000};
  event_base_once(
      evconnlistener_get_base(listener), -1, EV_TIMEOUT,
      [](int, short, void* it) { evconnlistener_enable(static_cast<evconnlistener*>(it)); },
      listener, &pause);
}

class HttpProcess {
 public:
  Status run();

 private:
  // What a client has yet to read.
  struct Body {
    HttpProcess& process;
    std::string text;
  };

  void read_channel();
  void configure(std::string_view json);
  bufferevent* new_connection();
  void take_request(evhttp_request* request);
  void reply(evhttp_request* request, HttpAnswer answer);

  SystemClock clock_;
  event_base* loop_ = event_base_new();
  evhttp* http_ = evhttp_new(loop_);
  bufferevent* channel_ = bufferevent_socket_new(loop_, kHttpChannel, 0);
  std::optional<HttpAccess> access_;
  std::shared_ptr<SSL_CTX> tls_;
  std::map<uint32_t, evhttp_request*> waiting_;
  uint32_t last_id_ = 0;
  size_t unread_bytes_ = 0;
};

Status HttpProcess::run() {
  evhttp_set_timeout(http_, kIdleSeconds);
  evhttp_set_max_headers_size(http_, kLongestRequestBytes / 2);
  evhttp_set_max_body_size(http_, kLongestRequestBytes);
  evhttp_set_allowed_methods(http_, UINT16_MAX);
  evhttp_set_gencb(
      http_,
      [](auto* request, void* self) { static_cast<HttpProcess*>(self)->take_request(request); },
      this);
  evhttp_set_bevcb(
      http_,
      [](event_base*, void* self) { return static_cast<HttpProcess*>(self)->new_connection(); },
      this);
  evutil_make_socket_nonblocking(kHttpChannel);
  bufferevent_setcb(
      channel_, [](bufferevent*, void* self) { static_cast<HttpProcess*>(self)->read_channel(); },
      nullptr,
      [](bufferevent* channel, short, void*) {
        event_base_loopbreak(bufferevent_get_base(channel));
      },
      this);
  bufferevent_enable(channel_, EV_READ);
  return event_base_dispatch(loop_) < 0 ? fail("the HTTP process's event loop failed") : Status();
}

void HttpProcess::read_channel() {
  evbuffer* input = bufferevent_get_input(channel_);
  ChannelHeader header;
  while (evbuffer_copyout(input, &header, sizeof(header)) == sizeof(header) &&
         evbuffer_get_length(input) >= sizeof(header) + header.first_bytes + header.second_bytes) {
    std::string type(header.first_bytes, '\0');
    std::string body(header.second_bytes, '\0');
    evbuffer_drain(input, sizeof(header));
    evbuffer_remove(input, type.data(), type.size());
    evbuffer_remove(input, body.data(), body.size());
    if (header.id == 0) {
      configure(body);
    } else if (const auto waiting = waiting_.extract(header.id)) {
      const bool fits = unread_bytes_ == 0 || unread_bytes_ + body.size() <= kMostUnreadBytes;
      reply(waiting.mapped(), fits ? HttpAnswer{header.status, std::move(body), type.c_str()}
                                   : HttpAnswer{503, "Other clients are not reading.\n"});
    }
  }
}

void HttpProcess::configure(std::string_view json) {
  WebConfig config = WebConfig::from_json_text(json);
  // The daemon has made the same context, so a failure is no operator's mistake.
  tls_ = config.make_tls_context().value();
  const bool is_first = !access_;
  access_.emplace(std::move(config), listens_on_loopback(), clock_);
  if (!is_first) return;
  evhttp_bound_socket* bound = evhttp_accept_socket_with_handle(http_, kHttpListener);
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), pause_accepting);
  const ChannelHeader ready;
  bufferevent_write(channel_, &ready, sizeof(ready));
}

bufferevent* HttpProcess::new_connection() {
  if (!tls_) return bufferevent_socket_new(loop_, -1, BEV_OPT_CLOSE_ON_FREE);
  return bufferevent_openssl_socket_new(loop_, -1, SSL_new(tls_.get()), BUFFEREVENT_SSL_ACCEPTING,
                                        BEV_OPT_CLOSE_ON_FREE);
}

void HttpProcess::take_request(evhttp_request* request) {
  // A plain connection may be older than the reload that asked for TLS.
  bufferevent* connection =
      evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
  if (tls_ && bufferevent_openssl_get_ssl(connection) == nullptr) {
    return reply(request, {400, "This port now speaks TLS.\n"});
  }
  if (!access_->allows_host(header_of(request, "Host"))) {
    return reply(request,
                 {421, "On loopback the agent answers only to localhost; see --allow-host.\n"});
  }
  if ((evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)) == 0) {
    return reply(request, {405, "Nothing can be changed over HTTP.\n"});
  }
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(request);
  const std::string path = evhttp_uri_get_path(uri) != nullptr ? evhttp_uri_get_path(uri) : "";
  // A kubelet's probe has no password, and learns nothing here.
  const HttpAccess::Login login = path == "/healthz"
                                      ? HttpAccess::Login::kAccepted
                                      : access_->check(header_of(request, "Authorization"));
  if (login == HttpAccess::Login::kRefused) return reply(request, {401, "Sign in.\n"});
  if (login == HttpAccess::Login::kTooManyAttempts) {
    return reply(request, {429, "Too many attempts to sign in.\n"});
  }
  const std::optional<std::string> query = query_of(uri);
  if (!query) return reply(request, {400, "The query is not NAME=VALUE&...\n"});
  if (waiting_.size() >= kMostWaitingRequests) return reply(request, {503, "Too many requests.\n"});

  last_id_ = last_id_ % UINT32_MAX + 1;
  waiting_[last_id_] = request;
  const ChannelHeader header{last_id_, 0, uint32_t(path.size()), uint32_t(query->size())};
  bufferevent_write(channel_, &header, sizeof(header));
  bufferevent_write(channel_, path.data(), path.size());
  bufferevent_write(channel_, query->data(), query->size());
}

// This also frees a request whose client has gone meanwhile.
void HttpProcess::reply(evhttp_request* request, HttpAnswer answer) {
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  const std::string length = std::to_string(answer.body.size());
  for (const auto& [name, value] :
       {std::pair{"Content-Type", answer.type},
        {"Content-Length", length.c_str()},
        {"Allow", "GET, HEAD"},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
        {"Connection", "close"}}) {
    evhttp_add_header(headers, name, value);
  }
  if (answer.status == 401)
    evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"cowbell\"");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    const auto* body = new Body{*this, std::move(answer.body)};
    unread_bytes_ += body->text.size();
    const auto release = [](const void* /*data*/, size_t /*size*/, void* it) {
      const std::unique_ptr<Body> sent(static_cast<Body*>(it));
      sent->process.unread_bytes_ -= sent->text.size();
    };
    evbuffer_add_reference(evhttp_request_get_output_buffer(request), body->text.data(),
                           body->text.size(), release, const_cast<Body*>(body));
  }
  evhttp_send_reply(request, static_cast<int>(answer.status), nullptr, nullptr);
}

}  // namespace

Status run_http_process() {
  prctl(PR_SET_NAME, kHttpProcessName);
  std::signal(SIGPIPE, SIG_IGN);
  // A client must not be able to fill the log, or to block this process on it.
  event_set_log_callback([](int /*severity*/, const char* /*message*/) {});
  // OpenSSL reads its configuration now, while files can be opened.
  OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, nullptr);
  COWBELL_TRY(give_up_privileges());
  static HttpProcess process;
  return process.run();
}

}  // namespace cowbell::agent
