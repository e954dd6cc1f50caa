#pragma once

// Gives a client's requests to the dispatcher, in groups whose keys are prefetched together.

#include <string_view>
#include <vector>

#include "server/core/client.h"
#include "server/net/io_batch.h"

namespace cowbell {

class Dispatcher;
class RequestReader;
class Shutdown;
struct NetworkSettings;
struct ServerStats;

inline bool can_run(const Client& client) {
  return client.waiting == Client::Waiting::kNo && client.closing == Client::Closing::kNo &&
         !client.reply.overflowed();
}

// Both functions stop at the first request that cannot run now, and leave it unconsumed.
class RequestRunner {
 public:
  RequestRunner(const NetworkSettings& settings, const Shutdown& shutdown, ServerStats& stats,
                Dispatcher& dispatcher)
      : settings_(settings), shutdown_(shutdown), stats_(stats), dispatcher_(dispatcher) {}

  // Parses, runs and consumes the whole requests in `input`. `words` is room to work in.
  void run(Client& client, Buffer& input, RequestReader& reader,
           std::vector<std::string_view>& words);
  // Runs those that an I/O thread has parsed, and returns how many of the bytes they took. A group
  // reaches into the requests of the clients that follow in the batch.
  size_t run_parsed(Client& client, InputBatch& batch, const IoReport& input);

 private:
  bool run_group(Client& client, Buffer& input, RequestReader& reader,
                 std::vector<std::string_view>& words);
  bool submit(Client& client, const Request& request);
  void refuse_protocol(Client& client, const std::string& reason);

  const NetworkSettings& settings_;
  const Shutdown& shutdown_;
  ServerStats& stats_;
  Dispatcher& dispatcher_;
};

}  // namespace cowbell
