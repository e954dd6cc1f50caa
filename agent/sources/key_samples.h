#pragma once

// What a server can be asked about its keys and clients without harm. Nothing here counts as a use
// of a key, or as a hit, and no command's work grows with the data.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/sources/connection.h"
#include "agent/sources/info.h"

namespace cowbell::agent {

// One reply a command.
using AskServer =
    std::function<Result<std::vector<ServerReply>>(const std::vector<ServerCommand>&)>;

// Each stands for `bytes` that were added, or evicted. Cowbell only.
struct FlowSample {
  std::string key;
  int64_t bytes = 0;
  std::string command;  // These three are for writes.
  std::string client_address;
  std::string client_name;
};

struct FlowSamples {
  int64_t period = 0;  // To ask for what follows.
  std::vector<FlowSample> writes;
  std::vector<FlowSample> evictions;
};

struct SizedKey {
  std::string key;
  int database = 0;
  int64_t bytes = 0;
  double stands_for = 1;  // How many keys.
};

struct ClientSighting {
  int64_t id = 0;
  std::string address;
  std::string name;
  std::string command;  // Its latest.
  int64_t idle_seconds = 0;
  int64_t output_bytes = 0;           // Waiting to be sent.
  int64_t input_bytes = 0;            // Waiting to be run.
  std::optional<int64_t> sent_bytes;  // In its life. Redis 7 does not tell.
};

struct DatabaseSize {
  int number = 0;
  int64_t keys = 0;
};
// The largest first.
std::vector<DatabaseSize> databases_of(const Info& info);

// Each of these fails with EACCES if the server refuses, and otherwise if it does not answer.

Result<FlowSamples> read_flow_samples(const AskServer& ask, int64_t after_period);
// About `budget` keys of the largest databases, by SCAN, whose order has nothing to do with names,
// and MEMORY USAGE. It leaves database 0 selected.
Result<std::vector<SizedKey>> sample_keys(const AskServer& ask, const Info& info, int64_t budget);
Result<std::vector<ClientSighting>> read_clients(const AskServer& ask);
// One command, whose error reply is a failure.
Result<ServerReply> ask_one(const AskServer& ask, const ServerCommand& command);

}  // namespace cowbell::agent
