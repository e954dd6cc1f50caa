#include "agent/sources/key_samples.h"

#include <algorithm>
#include <cerrno>

#include "agent/sources/split.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kKeysPerScan = 200;
constexpr size_t kDatabasesSampled = 16;

Result<std::vector<SizedKey>> size_keys(const AskServer& ask, const std::vector<ServerReply>& names,
                                        int database, bool known_to_answer) {
  std::vector<ServerCommand> commands;
  commands.reserve(names.size());
  for (const ServerReply& name : names) commands.push_back({"MEMORY", "USAGE", name.text});
  if (commands.empty()) return std::vector<SizedKey>();
  // One refusal in the server's ACL log is enough.
  if (!known_to_answer) COWBELL_TRY(ask_one(ask, commands[0]));
  const Result<std::vector<ServerReply>> sizes = ask(commands);
  COWBELL_TRY(sizes);
  std::vector<SizedKey> keys;
  for (size_t index = 0; index < names.size(); ++index) {
    const ServerReply& size = (*sizes)[index];
    if (size.is_error()) return Failure(Error{"the server refused MEMORY USAGE", EACCES});
    if (size.integer > 0) keys.push_back({names[index].text, database, size.integer});
  }
  return keys;
}

Status sample_selected(const AskServer& ask, DatabaseSize database, int64_t wanted,
                       std::vector<SizedKey>& keys) {
  const size_t first = keys.size();
  std::string cursor = "0";
  for (int64_t asked = 0; asked < 2 * wanted && int64_t(keys.size() - first) < wanted;) {
    const int64_t count = std::min(wanted, kKeysPerScan);
    asked += count;
    const Result<ServerReply> page = ask_one(ask, {"SCAN", cursor, "COUNT", std::to_string(count)});
    COWBELL_TRY(page);
    if (page->elements.size() != 2) return Failure(Error{"SCAN gave no keys", EACCES});
    const auto sized = size_keys(ask, page->elements[1].elements, database.number, !keys.empty());
    COWBELL_TRY(sized);
    keys.insert(keys.end(), sized->begin(), sized->end());
    cursor = page->elements[0].text;
    if (cursor == "0") return {};
  }
  const double each = double(database.keys) / double(std::max<size_t>(keys.size() - first, 1));
  for (size_t index = first; index < keys.size(); ++index) keys[index].stands_for = each;
  return {};
}

ClientSighting parse_client(std::string_view line) {
  ClientSighting client;
  for (const std::string_view pair : split_at(line, " ")) {
    const std::string_view field = pair.substr(0, pair.find('='));
    const std::string_view value = pair.substr(std::min(field.size() + 1, pair.size()));
    const int64_t number = std::clamp<int64_t>(parse_int64(value).value_or(0), 0, INT64_MAX / 4);
    if (field == "id") client.id = number;
    if (field == "addr") client.address = value;
    if (field == "name") client.name = value;
    if (field == "cmd") client.command = value;
    if (field == "idle") client.idle_seconds = number;
    if (field == "omem") client.output_bytes = number;
    if (field == "qbuf" || field == "multi-mem") client.input_bytes += number;
    if (field == "tot-net-in") client.sent_bytes = number;
  }
  return client;
}

}  // namespace

Result<ServerReply> ask_one(const AskServer& ask, const ServerCommand& command) {
  Result<std::vector<ServerReply>> replies = ask({command});
  COWBELL_TRY(replies);
  // A link that remembers refusals does not send the command again, and gives nil.
  const ServerReply& reply = (*replies)[0];
  if (reply.is_error() || (reply.type == ServerReply::Type::kNil && command[0] != "MEMORY"))
    return Failure(Error{"the server refused " + command[0], EACCES});
  return std::move((*replies)[0]);
}

std::vector<DatabaseSize> databases_of(const Info& info) {
  std::vector<DatabaseSize> databases;
  for (const Info::Row& row : info.numbered_rows("db")) {
    databases.push_back({static_cast<int>(parse_int64(row.name).value_or(0)),
                         row.values.integer("keys").value_or(0)});
  }
  std::ranges::sort(databases, std::greater(), &DatabaseSize::keys);
  return databases;
}

Result<FlowSamples> read_flow_samples(const AskServer& ask, int64_t after_period) {
  const auto reply = ask_one(ask, {"KEYSTATS", "SAMPLES", std::to_string(after_period)});
  COWBELL_TRY(reply);
  if (reply->elements.size() < 3) return Failure(Error{"KEYSTATS gave no samples", EACCES});
  FlowSamples samples{reply->elements[0].integer};
  for (const ServerReply& write : reply->elements[1].elements) {
    const std::vector<ServerReply>& parts = write.elements;
    if (parts.size() < 5) continue;
    samples.writes.push_back(
        {parts[0].text, parts[1].integer, parts[2].text, parts[3].text, parts[4].text});
  }
  for (const ServerReply& eviction : reply->elements[2].elements) {
    const std::vector<ServerReply>& parts = eviction.elements;
    if (parts.size() >= 2) samples.evictions.push_back({parts[0].text, parts[1].integer});
  }
  return samples;
}

Result<std::vector<SizedKey>> sample_keys(const AskServer& ask, const Info& info, int64_t budget) {
  std::vector<DatabaseSize> databases = databases_of(info);
  databases.resize(std::min(databases.size(), kDatabasesSampled));
  const double share = double(budget) / double(std::max<int64_t>(info.keys(), 1));
  std::vector<SizedKey> keys;
  for (const DatabaseSize& database : databases) {
    const auto wanted = int64_t(std::clamp(share * double(database.keys), 10.0, 1e15));
    if (database.number != 0)
      COWBELL_TRY(ask_one(ask, {"SELECT", std::to_string(database.number)}));
    const Status sampled = sample_selected(ask, database, wanted, keys);
    if (!sampled && sampled.error().code != EACCES) return Failure(sampled.error());
    if (database.number != 0) COWBELL_TRY(ask_one(ask, {"SELECT", "0"}));
    COWBELL_TRY(sampled);
  }
  return keys;
}

Result<std::vector<ClientSighting>> read_clients(const AskServer& ask) {
  const Result<ServerReply> list = ask_one(ask, {"CLIENT", "LIST"});
  COWBELL_TRY(list);
  std::vector<ClientSighting> clients;
  for (const std::string_view line : split_at(list->text, "\r\n")) {
    // What waits for a replica does not count against maxmemory.
    if (line.find(" flags=S") == std::string_view::npos) clients.push_back(parse_client(line));
  }
  return clients;
}

}  // namespace cowbell::agent
