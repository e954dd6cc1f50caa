#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/sources/endpoint.h"
#include "common/result.h"

namespace cowbell::agent {

struct ServerReply {
  enum class Type : uint8_t { kNil, kText, kInteger, kArray, kError };

  bool is_error() const { return type == Type::kError; }

  Type type = Type::kNil;
  std::string text;  // Of kText and kError.
  int64_t integer = 0;
  std::vector<ServerReply> elements;
};

using ServerCommand = std::vector<std::string>;
using ServerConfig = std::map<std::string, std::string, std::less<>>;

// One client connection, for one thread. An error reply is a ServerReply; a Failure means that no
// reply came. Its code is ETIMEDOUT if one may yet come, EACCES if the login was refused, and
// EUSERS if the server is full.
class Connection {
 public:
  // Connects and logs in. `timeout_ms` bounds this and each later call().
  static Result<std::unique_ptr<Connection>> open(const Endpoint& endpoint, int timeout_ms);
  virtual ~Connection() = default;

  virtual Status send(const std::vector<ServerCommand>& commands) = 0;
  // After ETIMEDOUT this may be called again. After any other failure, reconnect.
  virtual Result<ServerReply> receive(int timeout_ms) = 0;
  // After any failure, reconnect.
  virtual Result<ServerReply> call(const ServerCommand& command) = 0;
  virtual int descriptor() const = 0;
};

// The pairs of a CONFIG GET reply; none if it was refused.
ServerConfig to_config(const ServerReply& reply);

}  // namespace cowbell::agent
