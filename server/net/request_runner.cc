#include "server/net/request_runner.h"

#include <algorithm>
#include <array>

#include "common/log.h"
#include "server/config/server_settings.h"
#include "server/core/dispatcher.h"
#include "server/core/shutdown.h"
#include "server/core/stats.h"
#include "server/formats/resp/request_reader.h"

namespace cowbell {
namespace {

constexpr size_t kRequestsPerGroup = 32;

// A web page can make a browser post to this port, and the body would be read as commands.
bool close_if_web_request(Client& client, std::string_view first_word) {
  if (!equals_ignoring_case(first_word, "post") && !equals_ignoring_case(first_word, "host:"))
    return false;
  log::verbose("Closing {}: it sent an HTTP request", client.link->facts().address);
  client.close(Client::Closing::kNow);
  return true;
}

}  // namespace

inline bool RequestRunner::submit(Client& client, const Request& request) {
  return can_run(client) && !shutdown_.stopped() &&
         (request.command != nullptr || !close_if_web_request(client, request.words[0])) &&
         dispatcher_.submit(client, request);
}

void RequestRunner::run(Client& client, Buffer& input, RequestReader& reader,
                        std::vector<std::string_view>& words) {
  while (can_run(client) && !input.empty() && run_group(client, input, reader, words)) {
  }
}

// Returns whether more whole requests may follow.
bool RequestRunner::run_group(Client& client, Buffer& input, RequestReader& reader,
                              std::vector<std::string_view>& words) {
  using Outcome = RequestReader::Outcome;
  struct Ends {
    size_t words;
    size_t input;
  };
  const RequestLimits limits{settings_.proto_max_bulk_len, client.authenticated};
  // AUTH lifts the limits for the request after it.
  const size_t most = client.authenticated ? kRequestsPerGroup : 1;
  const std::string_view bytes = input.view();
  std::array<Ends, kRequestsPerGroup> ends;
  size_t count = 0;
  size_t offset = 0;
  Outcome outcome = Outcome::kRequest;
  words.clear();
  while (count < most && outcome == Outcome::kRequest && offset < bytes.size()) {
    const size_t words_before = words.size();
    const RequestReader::Step step = reader.read(bytes.substr(offset), limits, words);
    outcome = step.outcome;
    offset += step.consumed;
    if (words.size() != words_before) ends[count++] = {words.size(), offset};
  }
  if (count == 0 && outcome == Outcome::kError) refuse_protocol(client, reader.error());

  std::array<Request, kRequestsPerGroup> requests;
  for (size_t i = 0, first = 0; i < count; first = ends[i++].words) {
    requests[i].words = Arguments(words.data() + first, ends[i].words - first);
  }
  dispatcher_.prepare(client, {requests.data(), count});
  for (size_t i = 0; i < count; ++i) {
    if (submit(client, requests[i])) continue;
    reader.forget();
    input.consume(i == 0 ? 0 : ends[i - 1].input);
    return false;
  }
  input.consume(offset);
  return outcome != Outcome::kIncomplete;
}

size_t RequestRunner::run_parsed(Client& client, InputBatch& batch, const IoReport& input) {
  const size_t end = input.first_request + input.request_count;
  size_t next = input.first_request;
  for (; next < end; ++next) {
    if (next < batch.first_prepared || next >= batch.first_prepared + batch.prepared_count) {
      batch.first_prepared = next;
      batch.prepared_count = std::min(kRequestsPerGroup, batch.requests.size() - next);
      // For a client in another database this fetches the wrong memory, which does no harm.
      dispatcher_.prepare(client, {&batch.requests[next], batch.prepared_count});
    }
    if (!submit(client, batch.requests[next])) break;
  }
  if (next == input.first_request) return 0;
  const std::string_view last_word = batch.requests[next - 1].words.back();
  return last_word.data() + last_word.size() + std::strlen("\r\n") - input.bytes.data();
}

void RequestRunner::refuse_protocol(Client& client, const std::string& reason) {
  const std::string error = "ERR Protocol error: " + reason;
  log::verbose("Closing {}: {}", client.link->facts().address, error);
  client.reply.error(error);
  stats_.count_error(error);
  client.close(Client::Closing::kAfterReply);
}

}  // namespace cowbell
