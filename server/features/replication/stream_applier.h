#pragma once

// Runs a primary's stream of commands, and passes what has taken effect on to the backlog and to
// this server's own replicas. A transaction counts only once its EXEC has run.

#include <vector>

#include "common/result.h"
#include "server/features/replication/replicas.h"
#include "server/formats/resp/request_reader.h"

namespace cowbell {

class CommandTable;
class Dispatcher;
class Keyspace;
struct Request;
struct Settings;

class StreamApplier {
 public:
  struct Progress {
    size_t consumed = 0;
    bool wants_ack = false;
  };

  StreamApplier(const Settings& settings, Keyspace& keyspace, const CommandTable& commands,
                Dispatcher& dispatcher, Replicas& replicas)
      : settings_(settings),
        keyspace_(keyspace),
        commands_(commands),
        dispatcher_(dispatcher),
        replicas_(replicas) {}

  // For a new link.
  void reset();
  // Stops early when the primary asks for an acknowledgement. Fails on a command that gives an
  // error, after which the data may no longer be the primary's. The code is then ESTALE if a full
  // sync would cure it.
  Result<Progress> apply(Client& client, std::string_view input);

 private:
  Result<Progress> apply_batch(Client& client, std::string_view input);
  // False if it was postponed.
  Result<bool> run(Client& client, const Request& request);
  void drop_keys_of(Client& client, const Request& failed);
  void count_applied(const Client& client, std::string_view bytes);

  const Settings& settings_;
  Keyspace& keyspace_;
  const CommandTable& commands_;
  Dispatcher& dispatcher_;
  Replicas& replicas_;
  RequestReader reader_;
  std::vector<std::string_view> words_;
  Buffer open_transaction_;
};

}  // namespace cowbell
