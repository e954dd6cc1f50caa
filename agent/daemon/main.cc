#include <CLI/CLI.hpp>
#include <cstdio>

#include "agent/daemon/daemon.h"
#include "agent/daemon/http_channel.h"
#include "agent/daemon/http_process.h"
#include "common/version.h"

namespace cowbell::agent {
namespace {

Status run_agent(int count, char** arguments) {
  if (count == 1 && std::string_view(arguments[0]) == kHttpProcessName) return run_http_process();
  CLI::App parser("Profiles and tunes Cowbell, Redis and Valkey servers.", "cowbell-agent");
  parser.set_version_flag("--version", std::string("cowbell-agent ") + version());
  // The parser's own complaint would repeat every stray word, and one may be a password.
  parser.allow_extras();
  std::string config_path;
  std::vector<std::string> urls;
  GivenOptions flags;
  parser.add_option("--config", config_path, "A TOML file, whose keys are these options' names")
      ->type_name("FILE");
  parser
      .add_option("--target", urls,
                  "redis://[user@]host:port, rediss://... or unix:///path; repeatable "
                  "(default without --discover: redis://127.0.0.1:6379)")
      ->type_name("URL");
  bool checks = false;
  parser.add_flag("--check-config", checks, "Check the configuration and its files, and exit");
  for (const OptionSpec& spec : option_specs()) {
    if (*spec.placeholder == '\0') {
      const auto set = [&](int64_t on) { flags.options[spec.name] = on > 0 ? "true" : "false"; };
      parser.add_flag_function(std::string("--") + spec.name, set, spec.help);
      continue;
    }
    parser
        .add_option_function<std::string>(
            std::string("--") + spec.name,
            [&](const std::string& text) { flags.options[spec.name] = text; }, spec.help)
        ->type_name(spec.placeholder)
        ->default_str(spec.default_text);
  }
  try {
    parser.parse(count, arguments);
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return {};
  }
  if (const std::vector<std::string> strays = parser.remaining(); !strays.empty()) {
    return fail(strays[0].starts_with("--")
                    ? "unknown option " + strays[0].substr(0, strays[0].find('=')) + "; see --help"
                    : "every argument follows an option, such as --target; see --help");
  }
  for (const std::string& url : urls) flags.targets.push_back({{"url", url}});

  const LoadSettings load = [&] {
    return (config_path.empty() ? GivenOptions() : read_config_file(config_path))
        .and_then([&](const GivenOptions& file) { return Settings::resolve(file, flags); });
  };
  if (!checks) return run_daemon(load);
  COWBELL_TRY(check_configuration(load));
  std::puts("The configuration is valid.");
  return {};
}

}  // namespace
}  // namespace cowbell::agent

int main(int count, char** arguments) {
  try {
    const cowbell::Status status = cowbell::agent::run_agent(count, arguments);
    if (status) return 0;
    std::fprintf(stderr, "cowbell-agent: %s\n", status.error().message.c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cowbell-agent: %s\n", error.what());
  }
  return 1;
}
