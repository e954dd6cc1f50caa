// Examines a running server, with commands that only read.

#include "agent/cli/migration/report.h"
#include "agent/sources/connection.h"
#include "agent/sources/info.h"
#include "common/numbers.h"
#include "server/config/config.h"
#include "server/config/settings.h"

namespace cowbell::agent {
namespace {

constexpr int kExaminingWaitMs = 10'000;

class ServerExaminer {
 public:
  explicit ServerExaminer(Connection& connection) : connection_(connection) {}

  Status run() {
    const Result<ServerReply> reply = connection_.call({"INFO", "everything"});
    COWBELL_TRY(reply);
    if (reply->is_error()) return fail("INFO failed: " + reply->text);
    const Info info = Info::parse(reply->text);
    if (info.flag("cluster_enabled") && info.product() != "cowbell") {
      report.add({Weight::kObstacle, "cluster", "cluster-enabled",
                  "this is one node of a cluster, and Cowbell can only be a whole one"});
    }
    for (const Info::Row& row : info.rows("cmdstat_")) {
      if (info.product() != "cowbell")
        report.count_command(to_lower(row.name), row.values.integer("calls").value_or(0));
    }
    COWBELL_TRY(check_directives());
    COWBELL_TRY(check_users());
    // Other types come with modules, or with Redis 8.
    const bool has_modules = check_modules(reply->text);
    const bool is_recent_redis =
        info.product() == "redis" &&
        parse_int64(info.version().substr(0, info.version().find('.'))) >= 8;
    if (!has_modules && !is_recent_redis) return {};
    for (const Info::Row& database : info.numbered_rows("db"))
      COWBELL_TRY(check_keys(database.name));
    return {};
  }

  MigrationReport report;

 private:
  using Weight = MigrationFinding::Weight;

  // A refusal is a finding, and gives an empty reply.
  Result<ServerReply> ask(std::string_view kind, const ServerCommand& command) {
    Result<ServerReply> reply = connection_.call(command);
    if (!reply || !reply->is_error()) return reply;
    report.add({Weight::kUnchecked, kind, command[0], "the server answered " + quote(reply->text)});
    return ServerReply();
  }

  // INFO has a line for each, all under the same name.
  bool check_modules(std::string_view info) {
    constexpr std::string_view kPrefix = "\nmodule:name=";
    bool any = false;
    for (size_t at = 0; (at = info.find(kPrefix, at)) != info.npos;) {
      at += kPrefix.size();
      const std::string_view name = info.substr(at, info.find_first_of(",\r", at) - at);
      // These two are built in, and what is used of them shows in the commands and the keys.
      if (name == "lua" || name == "vectorset") continue;
      report.add(
          {Weight::kObstacle, "module", quote(name), "it is loaded, and Cowbell has no modules"});
      any = true;
    }
    return any;
  }

  Status check_directives() {
    const Result<ServerReply> reply = ask("directive", {"CONFIG", "GET", "*"});
    COWBELL_TRY(reply);
    Settings settings;
    Config config(settings);
    for (const auto& [name, value] : to_config(*reply)) {
      const Directive* directive = config.find(name);
      if (directive == nullptr) {
        report.add({Weight::kNote, "directive", quote(name),
                    "Cowbell does not know it, so leave it out of the file"});
        continue;
      }
      const bool is_alias = directive->name != name;
      if (is_alias || value.empty() || value == config.default_of(*directive) ||
          name == "cluster-enabled")
        continue;
      if (const Status taken = config.try_value(*directive, value); !taken) {
        report.add({Weight::kObstacle, "directive", name, taken.error().message});
      } else if (directive->has(kInert)) {
        report.add({Weight::kNote, "directive", name, "it has no effect in Cowbell"});
      }
    }
    return {};
  }

  Status check_users() {
    const Result<ServerReply> reply = ask("acl", {"ACL", "LIST"});
    COWBELL_TRY(reply);
    for (const ServerReply& line : reply->elements) report.check_user_line(line.text);
    return {};
  }

  Status check_keys(const std::string& database) {
    const Result<ServerReply> selected = ask("type", {"SELECT", database});
    COWBELL_TRY(selected);
    for (std::string cursor = "0"; selected->type != ServerReply::Type::kNil;) {
      const Result<ServerReply> page = ask("type", {"SCAN", cursor, "COUNT", "500"});
      COWBELL_TRY(page);
      if (page->elements.size() != 2) break;
      std::vector<ServerCommand> questions;
      for (const ServerReply& key : page->elements[1].elements)
        questions.push_back({"TYPE", key.text});
      COWBELL_TRY(connection_.send(questions));
      bool refused = false;
      for (const ServerCommand& question : questions) {
        const Result<ServerReply> type = connection_.receive(kExaminingWaitMs);
        COWBELL_TRY(type);
        refused |= type->is_error();
        if (!type->is_error()) report.count_key(type->text, question[1], std::stoll(database));
      }
      if (refused)
        report.add(
            {Weight::kUnchecked, "type", "TYPE", "the server refused it in database " + database});
      cursor = page->elements[0].text;
      if (refused || cursor == "0") break;
    }
    return {};
  }

  Connection& connection_;
};

}  // namespace

Result<MigrationReport> examine_server(const Endpoint& endpoint) {
  const auto connection = Connection::open(endpoint, kExaminingWaitMs);
  COWBELL_TRY(connection);
  ServerExaminer examiner(**connection);
  COWBELL_TRY(examiner.run());
  return std::move(examiner.report);
}

}  // namespace cowbell::agent
