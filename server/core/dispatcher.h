#pragma once

// Takes a request from a client through the checks, the command and what follows it.

#include <span>

#include "common/text.h"
#include "server/core/services.h"

namespace cowbell {

struct Client;
struct KnownCommand;

struct Request {
  Arguments words;                        // At least one.
  const KnownCommand* command = nullptr;  // Null if unknown.
};

class Dispatcher {
 public:
  explicit Dispatcher(Services& services) : services_(services) {}

  // Before submitting a client's requests: finds their commands, reads the time, and starts
  // fetching their keys, so that the cache misses overlap.
  void prepare(const Client& client, std::span<Request> requests);
  // False if the client was postponed and the request has to be submitted again.
  bool submit(Client& client, const Request& request);
  // Prepares and submits one request.
  bool submit(Client& client, Arguments words);

  // Runs a command without any check, as part of the one that is running: for EXEC and scripts.
  // The words must suit its arity.
  void execute(Client& client, const KnownCommand& command, Arguments words);
  // Runs one as a unit of its own: for a blocked client's second try, and for the AOF.
  void execute_alone(Client& client, const KnownCommand& command, Arguments words);

  // Whether the command that is running is inside a transaction or a script.
  bool nested() const { return depth_ > 1; }
  // The connected client on whose behalf commands are running, if any.
  Client* running_client() const { return running_client_; }
  // Moves the keyspace's time on, for work that is not a command.
  void read_time();
  // As of read_time() or the end of the latest command.
  int64_t monotonic_us() const { return now_us_; }

 private:
  void reject(Client& client, const KnownCommand* command, std::string_view error);
  void conclude(Client& client, const KnownCommand* command, size_t reply_start);
  void show_to_observers(const Client& client, const KnownCommand& command, Arguments words);
  void record_duration(const KnownCommand& command, Arguments words, int64_t microseconds);

  Services& services_;
  Client* running_client_ = nullptr;
  int depth_ = 0;
  // Each command reads the clock once, when it ends. That is also when the next one starts.
  int64_t now_us_ = 0;
  int64_t unix_offset_us_ = 0;
};

}  // namespace cowbell
