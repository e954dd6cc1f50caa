#pragma once

// Takes a request from a client through the checks, the command and what follows it.

#include <span>

#include "common/text.h"
#include "server/core/admission.h"
#include "server/core/call.h"

namespace cowbell {

class Admission;
class Blocking;
class ChangeFeed;
class Clients;
class Clock;
class CommandObservers;
class CommandTable;
class Keyspace;
class Transactions;
struct CallStack;
struct Client;
struct Hooks;
struct KnownCommand;
struct RoleStatus;
struct ServerStats;
struct Settings;
struct StreamStatus;
struct WriteLog;

class Dispatcher {
 public:
  Dispatcher(const Clock& clock, const Settings& settings, Keyspace& keyspace,
             const RoleStatus& role, const StreamStatus& stream_status, const WriteLog& write_log,
             ServerStats& stats, CallStack& calls, const CommandTable& commands,
             const CommandObservers& observers, Clients& clients, Transactions& transactions,
             Blocking& blocking, ChangeFeed& changes, Admission& admission, const Hooks& hooks);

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

  // Runs again the commands of blocked clients whose keys have changed.
  void serve_blocked();

  // Moves the keyspace's time on, for work that is not a command.
  void read_time();
  // As of read_time() or the end of the latest command.
  int64_t monotonic_us() const { return now_us_; }
  const CallStack& calls() const { return calls_; }

 private:
  void reject(Client& client, const KnownCommand* command, std::string_view error);
  void conclude(Client& client, const KnownCommand* command, size_t reply_start);
  void record_duration(const KnownCommand& command, Arguments words, int64_t microseconds);
  void record_size(const KnownCommand& command, Arguments words, size_t reply_bytes);

  const Clock& clock_;
  const Settings& settings_;
  Keyspace& keyspace_;
  const StreamStatus& stream_status_;
  const WriteLog& write_log_;
  ServerStats& stats_;
  CallStack& calls_;
  const CommandTable& commands_;
  const CommandObservers& observers_;
  Clients& clients_;
  Transactions& transactions_;
  Blocking& blocking_;
  ChangeFeed& changes_;
  Admission& admission_;
  const Hooks& hooks_;
  const Call::Scope scope_;
  // Each command reads the clock once, when it ends. That is also when the next one starts.
  int64_t now_us_ = 0;
  int64_t unix_offset_us_ = 0;
};

}  // namespace cowbell
