#include "agent/sources/connection.h"

#include <hiredis/hiredis.h>

#include <array>
#include <cerrno>

#include "agent/sources/socket_owner.h"
#include "agent/sources/split.h"
#include "agent/sources/stream.h"

namespace cowbell::agent {
namespace {

// Far above any honest answer to the agent's questions.
constexpr size_t kLargestReplyBytes = 4 << 20;
constexpr int kMostReplyElements = 1 << 16;

ServerReply convert_reply(const redisReply& parsed) {
  using Type = ServerReply::Type;
  switch (parsed.type) {
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS: return {.type = Type::kText, .text = {parsed.str, parsed.len}};
    case REDIS_REPLY_ERROR: return {.type = Type::kError, .text = {parsed.str, parsed.len}};
    case REDIS_REPLY_INTEGER: return {.type = Type::kInteger, .integer = parsed.integer};
    case REDIS_REPLY_ARRAY: {
      ServerReply array{.type = Type::kArray};
      for (const redisReply* element : std::span(parsed.element, parsed.elements)) {
        array.elements.push_back(convert_reply(*element));
      }
      return array;
    }
    default: return {};
  }
}

// hiredis allocates whatever an array's header announces, so its builder is given a bound.
redisReader* make_bounded_reader() {
  redisReader* reader = redisReaderCreate();
  static const redisReplyObjectFunctions plain = *reader->fn;
  static redisReplyObjectFunctions bounded = [] {
    redisReplyObjectFunctions functions = plain;
    functions.createArray = [](const redisReadTask* task, auto size) {
      return size > kMostReplyElements ? nullptr : plain.createArray(task, size);
    };
    return functions;
  }();
  reader->fn = &bounded;
  return reader;
}

class StreamConnection final : public Connection {
 public:
  StreamConnection(Stream stream, int timeout_ms)
      : stream_(std::move(stream)), timeout_ms_(timeout_ms) {}

  Status send(const std::vector<ServerCommand>& commands) override {
    std::string request;
    for (const ServerCommand& command : commands) {
      request += "*" + std::to_string(command.size()) + "\r\n";
      for (const std::string& word : command) {
        request += "$" + std::to_string(word.size()) + "\r\n" + word + "\r\n";
      }
    }
    return stream_.write(request, Deadline(timeout_ms_));
  }

  Result<ServerReply> receive(int timeout_ms) override {
    const Deadline deadline(timeout_ms);
    while (true) {
      void* parsed = nullptr;
      if (redisReaderGetReply(reader_.get(), &parsed) != REDIS_OK) {
        return fail("the server does not speak the Redis protocol");
      }
      if (parsed != nullptr) {
        ServerReply reply = convert_reply(*static_cast<redisReply*>(parsed));
        freeReplyObject(parsed);
        reply_bytes_ = 0;
        return reply;
      }
      std::array<char, 16384> piece;
      const Result<size_t> size = stream_.read(piece, deadline);
      COWBELL_TRY(size);
      reply_bytes_ += *size;
      if (reply_bytes_ > kLargestReplyBytes) return fail("the server's reply is over 4 MB");
      redisReaderFeed(reader_.get(), piece.data(), *size);
    }
  }

  Result<ServerReply> call(const ServerCommand& command) override {
    COWBELL_TRY(send({command}));
    return receive(timeout_ms_);
  }

  int descriptor() const override { return stream_.descriptor(); }

 private:
  Stream stream_;
  int timeout_ms_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{make_bounded_reader(),
                                                               redisReaderFree};
  size_t reply_bytes_ = 0;
};

Status log_in(Connection& connection, const Endpoint& endpoint) {
  if (endpoint.user.empty() && endpoint.password.empty()) return {};
  const Result<ServerReply> reply = connection.call(
      endpoint.user.empty() ? ServerCommand{"AUTH", endpoint.password}
                            : ServerCommand{"AUTH", endpoint.user, endpoint.password});
  COWBELL_TRY(reply);
  // One password may be given for many targets, of which some need none.
  if (!reply->is_error() || reply->text.find("without any password") != std::string::npos)
    return {};
  // The server's own words are not repeated: an "unknown command" error quotes the password.
  if (reply->text.starts_with("ERR max number")) return Failure(Error{kTooManyClients, EUSERS});
  if (reply->text.starts_with("DENIED")) return Failure(Error{kProtectedModeRefusal, EACCES});
  // Spaces may be part of a password, so they are sent; but an editor may have left them.
  const bool padded = trimmed(endpoint.password) != endpoint.password;
  return Failure(Error{std::string("the server refused the user name or password") +
                           (padded ? ", which begins or ends with a space" : ""),
                       EACCES});
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::open(const Endpoint& endpoint, int timeout_ms) {
  Result<Stream> stream = Stream::connect(endpoint, Deadline(timeout_ms));
  COWBELL_TRY(stream);
  std::unique_ptr<Connection> connection =
      std::make_unique<StreamConnection>(std::move(*stream), timeout_ms);
  COWBELL_TRY(log_in(*connection, endpoint));
  return connection;
}

ServerConfig to_config(const ServerReply& reply) {
  ServerConfig config;
  for (size_t i = 0; i + 1 < reply.elements.size(); i += 2) {
    config.emplace(reply.elements[i].text, reply.elements[i + 1].text);
  }
  return config;
}

}  // namespace cowbell::agent
