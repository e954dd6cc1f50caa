#include "server/features/replication/stream_applier.h"

#include <fmt/core.h>

#include <cerrno>

#include "server/config/settings.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/features/persistence/loading.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

void StreamApplier::reset() {
  reader_.forget();
  open_transaction_ = Buffer();
}

Result<StreamApplier::Progress> StreamApplier::apply(Client& client, std::string_view input) {
  size_t consumed = 0;
  while (true) {
    // The primary decides when a key has expired.
    keyspace_.set_replaying(true);
    const Result<Progress> batch = apply_batch(client, input.substr(consumed));
    keyspace_.set_replaying(false);
    COWBELL_TRY(batch);
    consumed += batch->consumed;
    if (batch->consumed == 0 || batch->wants_ack || client.waiting != Client::Waiting::kNo) {
      return Progress{consumed, batch->wants_ack};
    }
  }
}

Result<StreamApplier::Progress> StreamApplier::apply_batch(Client& client, std::string_view input) {
  constexpr size_t kBatch = 32;
  using Outcome = RequestReader::Outcome;
  std::array<size_t, kBatch + 1> word_ends{};
  std::array<size_t, kBatch + 1> input_ends{};
  size_t count = 0;
  words_.clear();
  for (Outcome outcome = Outcome::kRequest; outcome == Outcome::kRequest && count < kBatch;) {
    const RequestReader::Step step =
        reader_.read(input.substr(input_ends[count]), {.max_bulk = UINT32_MAX}, words_);
    outcome = step.outcome;
    if (outcome == Outcome::kError && count == 0)
      return fail("its stream is not RESP: " + reader_.error());
    if (step.consumed == 0) break;
    ++count;
    word_ends[count] = words_.size();
    input_ends[count] = input_ends[count - 1] + step.consumed;
  }

  std::array<Request, kBatch> requests;
  for (size_t i = 0; i < count; ++i) {
    constexpr static std::string_view kInPlaceOfEmptyLine = "ping";
    const Arguments words(words_.data() + word_ends[i], word_ends[i + 1] - word_ends[i]);
    requests[i].words = words.empty() ? Arguments(&kInPlaceOfEmptyLine, 1) : words;
  }
  dispatcher_.prepare(client, {requests.data(), count});
  for (size_t i = 0; i < count; ++i) {
    const Arguments words = requests[i].words;
    if (requests[i].command == nullptr)
      requests[i].command = commands_.find_despite_renaming(words);
    const bool wants_ack = words.size() > 1 && equals_ignoring_case(words[0], "replconf") &&
                           equals_ignoring_case(words[1], "getack");
    const Result<bool> ran = wants_ack ? true : run(client, requests[i]);
    COWBELL_TRY(ran);
    if (*ran) count_applied(client, input.substr(input_ends[i], input_ends[i + 1] - input_ends[i]));
    if (!*ran || wants_ack) {
      reader_.forget();
      return Progress{input_ends[*ran ? i + 1 : i], wants_ack};
    }
  }
  return Progress{input_ends[count]};
}

Result<bool> StreamApplier::run(Client& client, const Request& request) {
  constexpr size_t kShown = 200;
  Buffer& output = client.reply.buffer();
  const size_t unsent = output.size();
  const uint64_t errors = client.errors;
  const bool ran = dispatcher_.submit(client, request);
  std::string_view reply = output.view().substr(unsent);
  output.truncate(unsent);
  if (client.errors == errors) return ran;

  // The reason alone, since the rest of an error may repeat the arguments.
  if (!reply.starts_with('-')) reply.remove_prefix(reply.find("\r\n-") + 2);
  reply = reply.substr(1, std::min(reply.find('\r'), reply.find(", with args")) - 1);
  const bool data_differs = is_about_the_data(reply);
  if (data_differs && !settings_.replication.replica_ignore_maxmemory &&
      settings_.keyspace.maxmemory != 0) {
    drop_keys_of(client, request);
    return ran;
  }
  return Failure(
      Error{fmt::format("its command {} cannot be applied: {}",
                        quote(request.words[0].substr(0, kShown)), reply.substr(0, kShown)),
            data_differs ? ESTALE : 0});
}

// A replica that evicts may lack any key, but must not hold a wrong value. So what a command could
// not change as it did on the primary goes too, and for a transaction all that it names.
void StreamApplier::drop_keys_of(Client& client, const Request& failed) {
  const auto drop = [&](const KnownCommand& command, Arguments words) {
    command.for_each_key(words, [&](std::string_view key, uint16_t /*flags*/) {
      dispatcher_.execute_alone(client, *commands_.find_by_name("del"),
                                std::array<std::string_view, 2>{"DEL", key});
    });
  };
  const size_t unsent = client.reply.buffer().size();
  const int database = client.database;
  client.database = std::max(replicas_.database(), 0);
  RequestReader reader;
  for (std::string_view queued = open_transaction_.view(); !queued.empty();) {
    std::vector<std::string_view> words;
    queued.remove_prefix(reader.read(queued, {.max_bulk = UINT32_MAX}, words).consumed);
    if (words.empty()) continue;
    const KnownCommand& command = *commands_.find_despite_renaming(words);
    command.name == "select" ? dispatcher_.execute_alone(client, command, words)
                             : drop(command, words);
  }
  client.database = database;
  drop(*failed.command, failed.words);
  client.reply.buffer().truncate(unsent);
}

void StreamApplier::count_applied(const Client& client, std::string_view bytes) {
  if (client.in_multi) return open_transaction_.append(bytes);
  if (!open_transaction_.empty()) replicas_.send(std::exchange(open_transaction_, Buffer()).view());
  replicas_.send(bytes);
  replicas_.set_database(client.database);
}

}  // namespace cowbell
