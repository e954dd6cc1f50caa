#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>

#include "agent/cli/api_view.h"
#include "agent/outputs/api.h"
#include "agent/sources/credentials.h"
#include "agent/sources/split.h"
#include "agent/watch/target_watcher.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

struct DoctorOptions {
  std::string target;
  bool direct = false;
  std::string password_file;
  TlsFiles tls;
};

// One look at the server, by the agent's own code. It has no probes and no history.
Result<Json> examine_directly(const DoctorOptions& options) {
  const Result<Endpoint> endpoint =
      endpoint_with_credentials(options.target.empty() ? "redis://127.0.0.1" : options.target,
                                options.password_file, options.tls);
  COWBELL_TRY(endpoint);
  log::set_level(log::Level::kNothing);
  std::signal(SIGPIPE, SIG_IGN);
  const SystemClock clock;
  StoreFolder nowhere;
  FlightRecorder recorder(clock, "");
  const auto watcher = std::make_shared<const TargetWatcher>(
      TargetSpec{endpoint->name(), {*endpoint}}, WatchOptions(), clock, nullptr, recorder,
      RecordStore::open(nowhere, endpoint->name()).value(), TimelineWatch());
  watcher->await_first_look(30'000);
  const Exposition exposition{.clock = &clock, .targets = [&] { return Targets{watcher}; }};
  return Json::parse(api_answer(exposition, "/api/v1/findings", {}).value_or("")).at("findings");
}

void print_wrapped(std::string line, std::string_view text) {
  constexpr size_t kWidth = 100;
  const size_t indent = line.size();
  for (const std::string_view word : split_at(text, " ")) {
    if (line.size() > indent && line.size() + 1 + word.size() > kWidth) {
      fmt::print("{}\n", std::exchange(line, std::string(indent, ' ')));
    }
    line.append(" ").append(word);
  }
  fmt::print("{}\n", line);
}

// The subjects with the worst findings come first, and within each, the worst findings.
std::vector<Json> worst_first(std::vector<Json> findings) {
  std::map<std::string, int> worst;
  for (const Json& finding : findings) {
    int& rank = worst[finding.value("target", "")];
    rank = std::max(rank, rank_of(finding));
  }
  const auto place = [&](const Json& finding) {
    const std::string target = finding.value("target", "");
    return std::tuple(-worst[target], target, -rank_of(finding));
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const Json& left, const Json& right) { return place(left) < place(right); });
  return findings;
}

void print_findings(const Json& findings) {
  std::string subject;
  for (const Json& finding : worst_first(findings)) {
    const std::string its_subject =
        finding.contains("target") ? text_at(finding, "target") : "Host";
    if (its_subject != subject) fmt::print("{}{}\n", subject.empty() ? "" : "\n", its_subject);
    subject = its_subject;
    const std::string head =
        fmt::format("  {:8}  {:21}", text_at(finding, "severity"), text_at(finding, "check"));
    print_wrapped(head, text_at(finding, "evidence"));
    // A fix is often a command, and stays on one line to be copied.
    if (const std::string fix = text_at(finding, "fix"); !fix.empty()) {
      fmt::print("{} Fix: {}\n", std::string(head.size(), ' '), fix);
    }
  }
  if (std::ranges::none_of(findings, [](const Json& one) { return one.contains("target"); })) {
    fmt::print("\nThe agent is watching no server.\n");
  }
}

Result<int> run_doctor(const Invocation& invocation, const DoctorOptions& options) {
  const Result<Json> findings = options.direct
                                    ? examine_directly(options)
                                    : ask_for_list(invocation, "findings", options.target);
  if (!findings && !options.direct) {
    return fail(findings.error().message + " (--direct checks a server without the agent)");
  }
  COWBELL_TRY(findings);
  if (invocation.json) {
    fmt::print("{}\n", json_text({{"findings", *findings}}, 2));
  } else {
    print_findings(*findings);
  }
  int status = 0;
  for (const Json& finding : *findings) status = std::max(status, rank_of(finding));
  return status;
}

}  // namespace

Subcommand doctor_subcommand() {
  auto options = std::make_shared<DoctorOptions>();
  return {
      .name = "doctor",
      .help = "Check the host and the servers. Exits 0 if well, 1 on a warning, 2 if critical",
      .options = {{"--target", "Only the server with this name or URL", &options->target},
                  {"--direct", "Ask the server itself, not the agent", &options->direct},
                  {"--password-file", "With --direct: holds the password", &options->password_file},
                  {"--tls-ca", "With --direct: the server's authority", &options->tls.ca},
                  {"--tls-cert", "With --direct: the client's certificate",
                   &options->tls.certificate},
                  {"--tls-key", "With --direct: that certificate's key", &options->tls.key}},
      .run = [options](const Invocation& invocation) { return run_doctor(invocation, *options); }};
}

}  // namespace cowbell::agent
