#include "server/formats/check.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <nlohmann/json.hpp>

#include "agent/cli/migration/report.h"
#include "agent/cli/subcommand.h"
#include "agent/sources/credentials.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

using CheckVerdict = CheckReport::Verdict;

// On standard error: each percent in place on a terminal, and each tenth on a line otherwise.
class CheckProgressLine {
 public:
  ~CheckProgressLine() {
    if (in_place_ && shown_ != 0) fmt::print(stderr, "\r\033[K");
  }

  void show(uint64_t done, uint64_t total) {
    constexpr uint64_t kLeastWorthShowing = uint64_t{32} << 20;
    if (total < kLeastWorthShowing) return;
    const uint64_t step = in_place_ ? 1 : 10;
    const uint64_t percent = done * 100 / total / step * step;
    if (std::exchange(shown_, percent) == percent) return;
    fmt::print(stderr, "Checked {}% of {}{}", percent, human_bytes(total), in_place_ ? '\r' : '\n');
  }

 private:
  bool in_place_ = isatty(STDERR_FILENO) != 0;
  uint64_t shown_ = 0;
};

void print_check_as_json(const CheckReport& report) {
  constexpr std::array kVerdicts{"sound", "torn", "unusable"};
  nlohmann::json json{{"verdict", kVerdicts[static_cast<size_t>(report.verdict)]},
                      {"kind", report.is_aof ? "aof" : "rdb"}};
  if (report.verdict != CheckVerdict::kSound) json["problem"] = report.problem;
  if (report.verdict != CheckVerdict::kUnusable) {
    json["bytes"] = report.bytes;
    if (report.is_aof) json["commands"] = report.commands;
    if (report.rdb_version) {
      json.update({{"rdb_version", *report.rdb_version},
                   {"keys", report.keys},
                   {"libraries", report.libraries},
                   {"checksummed", report.checksummed}});
    }
  }
  fmt::print("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_check_as_text(const CheckReport& report) {
  if (report.verdict == CheckVerdict::kUnusable)
    return fmt::print("Unusable: {}\n", report.problem);
  if (report.verdict == CheckVerdict::kTorn) {
    fmt::print("Torn: {}\nA server will keep those bytes in a side file, and load the rest.\n",
               report.problem);
  } else {
    fmt::print("Sound: {} of {}\n", report.is_aof ? "an AOF" : "an RDB", human_bytes(report.bytes));
  }
  if (report.rdb_version) {
    fmt::print("RDB version {}: {} keys, {} function libraries, {}\n", *report.rdb_version,
               report.keys, report.libraries,
               report.checksummed ? "checksum right" : "no checksum");
  }
  if (report.is_aof) fmt::print("{} whole commands\n", report.commands);
}

Result<int> run_check(const std::string& path, bool json) {
  const Result<CheckReport> report = [&] {
    CheckProgressLine line;
    return check_stored_data(real_file_system(), path,
                             [&](uint64_t done, uint64_t total) { line.show(done, total); });
  }();
  COWBELL_TRY(report);
  (json ? print_check_as_json : print_check_as_text)(*report);
  return static_cast<int>(report->verdict);
}

struct CheckArguments {
  std::string path;
  std::string from;
  std::string password_file;
  TlsFiles tls;
};

Result<MigrationReport> examine_source(const CheckArguments& arguments) {
  constexpr std::string_view kFileScheme = "file://";
  const std::string& from = arguments.from;
  if (from.starts_with(kFileScheme)) return examine_files(from.substr(kFileScheme.size()));
  if (from.find("://") == std::string::npos) return examine_files(from);
  return endpoint_with_credentials(from, arguments.password_file, arguments.tls)
      .and_then(examine_server);
}

Result<int> run_migration_check(const CheckArguments& arguments, bool json) {
  using Weight = MigrationFinding::Weight;
  const Result<MigrationReport> report = examine_source(arguments);
  COWBELL_TRY(report);
  const std::vector<MigrationFinding> findings = report->findings();
  const Weight worst = findings.empty() ? Weight::kNote : findings[0].weight;
  const auto named = [](Weight weight, std::array<const char*, 3> names) {
    return names[size_t(weight)];
  };
  if (json) {
    nlohmann::json listed = nlohmann::json::array();
    for (const MigrationFinding& each : findings) {
      listed.push_back({{"weight", named(each.weight, {"obstacle", "unchecked", "note"})},
                        {"kind", each.kind},
                        {"subject", each.subject},
                        {"detail", each.detail}});
    }
    const nlohmann::json whole{{"verdict", named(worst, {"blocked", "incomplete", "ready"})},
                               {"findings", listed}};
    fmt::print("{}\n", whole.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  } else {
    for (const MigrationFinding& each : findings) {
      fmt::print("{}: {} {}: {}\n", named(each.weight, {"Obstacle", "Not checked", "Note"}),
                 each.kind, each.subject, each.detail);
    }
    fmt::print("{}\n", named(worst, {"Not all of it would carry over.",
                                     "Nothing was found in the way, but not all could be checked.",
                                     "All of it would carry over."}));
  }
  return worst == Weight::kNote ? 0 : 1 + int(worst);
}

}  // namespace

Subcommand check_subcommand() {
  const auto arguments = std::make_shared<CheckArguments>();
  return {
      .name = "check",
      .help =
          "Verify an RDB file or an AOF. Exits 0 if it is sound, 1 if a start will repair its "
          "end, and 2 if it cannot be loaded. With --from, list what would not carry over from "
          "Redis or Valkey. Exits 0 if all would, 1 if not, and 2 if not all could be checked",
      .options = {{"path", "An RDB file, or an AOF's folder, manifest or file", &arguments->path},
                  {"--from", "A server's URL, or its configuration file, data file or folder",
                   &arguments->from},
                  {"--password-file", "Holds that server's password; or set COWBELL_PASSWORD",
                   &arguments->password_file},
                  {"--tls-ca", "The authority of a rediss:// server", &arguments->tls.ca},
                  {"--tls-cert", "The certificate to show it", &arguments->tls.certificate},
                  {"--tls-key", "That certificate's key", &arguments->tls.key}},
      .run = [arguments](const Invocation& invocation) -> Result<int> {
        if (arguments->path.empty() == arguments->from.empty())
          return fail("give either a path or --from");
        return arguments->from.empty() ? run_check(arguments->path, invocation.json)
                                       : run_migration_check(*arguments, invocation.json);
      },
  };
}

}  // namespace cowbell::agent
