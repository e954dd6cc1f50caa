#include "agent/daemon/http_server.h"

#include <civetweb.h>
#include <fmt/core.h>

#include <array>

#include "agent/daemon/page.h"
#include "agent/outputs/api.h"
#include "agent/outputs/metrics.h"
#include "common/log.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

struct HttpAnswer {
  int status = 200;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

// CivetWeb tells why it could not start only through its log, on the thread that starts it.
thread_local std::string last_http_message;

std::string query_value(const mg_request_info& request, const char* name) {
  const std::string_view query = request.query_string != nullptr ? request.query_string : "";
  std::string value(query.size() + 1, '\0');
  const int size = mg_get_var(query.data(), query.size(), name, value.data(), value.size());
  value.resize(std::max(size, 0));
  return value;
}

HttpAnswer answer_request(const Exposition& exposition, const mg_request_info& request) {
  const std::string_view method = request.request_method;
  if (method != "GET" && method != "HEAD") return {405, "Nothing can be changed over HTTP.\n"};
  const std::string path = request.local_uri != nullptr ? request.local_uri : "";
  if (path == "/metrics") {
    return {200, metrics_text(exposition), "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (path == "/healthz") {
    return exposition.healthy() ? HttpAnswer{200, "ok\n"}
                                : HttpAnswer{503, "A watcher is stuck.\n"};
  }
  if (const std::optional<PageFile> file = page_file(path)) {
    return {200, std::string(file->contents), file->type};
  }
  ApiQuery query{.target = query_value(request, "target")};
  if (const std::string limit = query_value(request, "limit"); !limit.empty()) {
    const int64_t count = parse_int64(limit).value_or(-1);
    if (count < 0) return {400, "limit is a whole number.\n"};
    query.limit = count;
  }
  std::optional<std::string> json = api_answer(exposition, path, query);
  if (!json) return {404, "No such path or target.\n"};
  return {200, std::move(*json), "application/json"};
}

int serve_request(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  HttpAnswer answer{500, "The agent failed; see its log.\n"};
  try {
    answer = answer_request(*static_cast<const Exposition*>(request.user_data), request);
  } catch (const std::exception& error) {
    log::warning("cannot answer a request: {}", error.what());
  }
  std::string message = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
      "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
      "Content-Security-Policy: default-src 'self'; img-src data:; frame-ancestors 'none'\r\n"
      "Connection: close\r\n\r\n",
      answer.status, mg_get_response_code_text(connection, answer.status), answer.type,
      answer.body.size());
  mg_write(connection, message.data(), message.size());
  if (std::string_view(request.request_method) != "HEAD") {
    mg_write(connection, answer.body.data(), answer.body.size());
  }
  return answer.status;
}

}  // namespace

void HttpServer::Stop::operator()(mg_context* context) const { mg_stop(context); }

Result<HttpServer> HttpServer::start(const std::string& address, const Exposition& exposition) {
  mg_callbacks callbacks{};
  callbacks.begin_request = serve_request;
  callbacks.log_message = [](const mg_connection*, const char* message) {
    if (last_http_message.empty()) last_http_message = message;
    return 1;
  };
  std::array<const char*, 9> options{"listening_ports",
                                     address.c_str(),
                                     "num_threads",
                                     "8",
                                     "request_timeout_ms",
                                     "5000",
                                     "tcp_nodelay",
                                     "1",
                                     nullptr};
  HttpServer server;
  server.context_.reset(mg_start(&callbacks, const_cast<Exposition*>(&exposition), options.data()));
  if (!server.context_)
    return fail(fmt::format("cannot listen on {}: {}", address, last_http_message));
  mg_server_port port{};
  mg_get_server_ports(server.context_.get(), 1, &port);
  server.address_ = fmt::format("{}:{}", address.substr(0, address.rfind(':')), port.port);
  return server;
}

}  // namespace cowbell::agent
