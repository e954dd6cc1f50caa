#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <memory>

#include "agent/cli/api_view.h"
#include "agent/cli/key_survey.h"
#include "agent/model/units.h"
#include "agent/sources/credentials.h"
#include "common/key_prefix.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr int kKeysTimeoutMs = 10'000;
constexpr int64_t kMostKeysListed = 32;

struct KeysOptions {
  std::string target = "redis://127.0.0.1:6379";
  std::string password_file;
  TlsFiles tls;
  int64_t depth = 1;
  int64_t top = 10;
  int64_t examine = 0;
  bool hide_names = false;
};

// As redis-cli shows it, so that it can be pasted into a command and cannot drive a terminal.
std::string shown_name(const std::string& key, const KeysOptions& options) {
  if (options.hide_names) return key_prefix(key, int(options.depth));
  const std::string quoted = quote(key);
  const bool plain = !key.empty() && quoted.size() == key.size() + 2 && key.find(' ') == key.npos;
  return plain ? key : quoted;
}

Json survey_json(const KeySurvey& survey, const KeysOptions& options) {
  Json json{{"keys", survey.keys},
            {"keys_examined", survey.keys_examined},
            {"estimated", !survey.complete},
            {"prefixes", Json::array()},
            {"biggest", Json::array()}};
  std::vector<std::pair<std::string, KeySurvey::Prefix>> prefixes(survey.prefixes.begin(),
                                                                  survey.prefixes.end());
  std::ranges::stable_sort(prefixes, std::greater(), [](auto& each) { return each.second.bytes; });
  double total_bytes = 0;
  for (const auto& [name, prefix] : prefixes) total_bytes += prefix.bytes;
  prefixes.resize(std::min<size_t>(prefixes.size(), options.top));
  for (const auto& [name, prefix] : prefixes) {
    Json& row = json["prefixes"].emplace_back(Json{{"prefix", name},
                                                   {"keys", std::llround(prefix.keys)},
                                                   {"bytes", std::llround(prefix.bytes)},
                                                   {"share", prefix.bytes / total_bytes}});
    if (prefix.keys_with_ttl) row["keys_with_ttl"] = std::llround(*prefix.keys_with_ttl);
  }
  const auto key_json = [&](const KeySurvey::Key& key, const std::string& figure) {
    return Json{
        {"key", shown_name(key.name, options)}, {"database", key.database}, {figure, key.figure}};
  };
  for (const KeySurvey::Key& key : survey.biggest)
    json["biggest"].push_back(key_json(key, "bytes"));
  if (survey.heat.empty()) return json;
  json["hottest"] = Json::array();
  for (const KeySurvey::Key& key : survey.hottest)
    json["hottest"].push_back(key_json(key, survey.heat));
  return json;
}

void print_survey(const Json& survey, const std::string& heat) {
  const bool estimated = survey["estimated"];
  std::vector<std::vector<std::string>> rows{{"Prefix", "Memory", "Share", "Keys", "With TTL"}};
  for (const Json& row : survey["prefixes"]) {
    rows.push_back({text_at(row, "prefix"), size_at(row, "bytes"),
                    fmt::format("{:.1f}%", 100 * row["share"].get<double>()), count_at(row, "keys"),
                    count_at(row, "keys_with_ttl")});
  }
  fmt::print("Memory by prefix, {}\n{}",
             estimated ? fmt::format("estimated from {} of {} keys",
                                     count_at(survey, "keys_examined"), count_at(survey, "keys"))
                       : fmt::format("of all {} keys", count_at(survey, "keys")),
             table_text(rows));
  rows = {{"Memory", "DB", "Key"}};
  for (const Json& row : survey["biggest"]) {
    rows.push_back({size_at(row, "bytes"), count_at(row, "database"), text_at(row, "key")});
  }
  fmt::print("\nBiggest keys{}\n{}", estimated ? " among those" : "", table_text(rows));
  if (heat.empty()) {
    return fmt::print("\nThis server tells which keys are hot only under an LFU policy.\n");
  }
  const bool by_rate = heat == "uses_per_second";
  if (survey["hottest"].empty()) return fmt::print("\nNo key stands out as hot.\n");
  rows = {{by_rate ? "Uses a second" : "LFU counter", "DB", "Key"}};
  for (const Json& row : survey["hottest"]) {
    rows.push_back({count_at(row, heat.c_str()), count_at(row, "database"), text_at(row, "key")});
  }
  fmt::print("\nHottest keys{}\n{}",
             by_rate ? ", estimated over the last 10 seconds" : (estimated ? " among those" : ""),
             table_text(rows));
}

Result<int> run_keys(const Invocation& invocation, const KeysOptions& options) {
  if (options.depth < 1 || options.depth > kDeepestKeyPrefix)
    return fail(fmt::format("--depth is from 1 to {}", kDeepestKeyPrefix));
  if (options.top < 1 || options.top > kMostKeysListed)
    return fail(fmt::format("--top is from 1 to {}", kMostKeysListed));
  if (options.examine < 0) return fail("--examine is a positive number");
  const Result<Endpoint> endpoint =
      endpoint_with_credentials(options.target, options.password_file, options.tls);
  COWBELL_TRY(endpoint);
  std::signal(SIGPIPE, SIG_IGN);
  const Result<std::unique_ptr<Connection>> opened = Connection::open(*endpoint, kKeysTimeoutMs);
  if (!opened) {
    return fail(
        fmt::format("{}: {}. --target names the server", endpoint->name(), opened.error().message));
  }
  Connection& connection = **opened;
  const auto ask =
      [&](const std::vector<ServerCommand>& commands) -> Result<std::vector<ServerReply>> {
    COWBELL_TRY(connection.send(commands));
    std::vector<ServerReply> replies;
    while (replies.size() < commands.size()) {
      Result<ServerReply> reply = connection.receive(kKeysTimeoutMs);
      COWBELL_TRY(reply);
      if (reply->is_error() && reply->text.starts_with("NOAUTH"))
        return fail("the server needs a password; use --password-file or COWBELL_PASSWORD");
      replies.push_back(std::move(*reply));
    }
    return replies;
  };
  const Result<KeySurvey> survey =
      survey_keys(ask, {options.examine, int(options.depth), size_t(options.top)});
  COWBELL_TRY(survey);
  const Json json = survey_json(*survey, options);
  if (invocation.json) {
    fmt::print("{}\n", json_text(json, 2));
  } else {
    print_survey(json, survey->heat);
  }
  return 0;
}

}  // namespace

Subcommand keys_subcommand() {
  auto options = std::make_shared<KeysOptions>();
  return {
      .name = "keys",
      .help = "Show a server's memory by key prefix, its biggest keys and its hottest",
      .options =
          {{"--target", "The server's URL (default: redis://127.0.0.1:6379)", &options->target},
           {"--password-file", "A file that holds its password", &options->password_file},
           {"--tls-ca", "The authority that signed its certificate", &options->tls.ca},
           {"--tls-cert", "A certificate to show it", &options->tls.certificate},
           {"--tls-key", "That certificate's key", &options->tls.key},
           {"--tls-server-name", "What its certificate must name, if not its host",
            &options->tls.server_name},
           {"--depth", "How many words of a key make its prefix (default: 1)", &options->depth},
           {"--top", "How many rows in each list (default: 10)", &options->top},
           {"--examine", "How many keys to look at (default: 2000000 on Cowbell, else 10000)",
            &options->examine},
           {"--hide-names", "Show big and hot keys by prefix only", &options->hide_names}},
      .run = [options](const Invocation& invocation) { return run_keys(invocation, *options); }};
}

}  // namespace cowbell::agent
