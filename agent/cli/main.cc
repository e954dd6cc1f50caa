// The operator's tool. Each subcommand is a file in subcommands/.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "agent/cli/subcommand.h"
#include "common/version.h"

namespace cowbell::agent {

#define COWBELL_SUBCOMMAND(make) Subcommand make();
#include "subcommands.inc"
#undef COWBELL_SUBCOMMAND

namespace {

void declare_option(CLI::App& parser, const Option& option) {
  std::visit(
      [&]<typename Value>(Value* value) {
        if constexpr (std::is_same_v<Value, bool>) {
          parser.add_flag(option.name, *value, option.help);
        } else {
          CLI::Option* added = parser.add_option(option.name, *value, option.help);
          added->required(option.required);
          if constexpr (std::is_arithmetic_v<Value>) {
            if (*value != 0) added->capture_default_str();
          }
        }
      },
      option.value);
}

void declare_subcommand(CLI::App& parent, const Subcommand& subcommand, const Subcommand*& chosen) {
  CLI::App& parser = *parent.add_subcommand(subcommand.name, subcommand.help);
  parser.require_subcommand(subcommand.run ? 0 : 1, 1);
  parser.preparse_callback([&](size_t) { chosen = &subcommand; });
  parser.footer("Every subcommand also takes --agent HOST:PORT and --json.");
  for (const Option& option : subcommand.options) declare_option(parser, option);
  for (const Subcommand& inner : subcommand.subcommands) declare_subcommand(parser, inner, chosen);
}

Result<int> run_tool(int count, char** arguments) {
  const std::vector<Subcommand> subcommands{
#define COWBELL_SUBCOMMAND(make) make(),
#include "subcommands.inc"
#undef COWBELL_SUBCOMMAND
  };
  Invocation invocation{.agent = "127.0.0.1:19121"};
  const Subcommand* chosen = nullptr;

  CLI::App parser("Explains and tunes the saves and stalls of Cowbell, Redis and Valkey servers.",
                  "cowbell");
  parser.fallthrough()->require_subcommand(0, 1);
  parser.set_version_flag("--version", std::string("cowbell ") + version());
  parser
      .add_option("--agent", invocation.agent,
                  "The agent's address, as HOST:PORT or https://HOST:PORT")
      ->envname("COWBELL_AGENT")
      ->capture_default_str();
  parser
      .add_option("--agent-user", invocation.user,
                  "Whom to sign in as, with COWBELL_AGENT_PASSWORD")
      ->envname("COWBELL_AGENT_USER");
  parser.add_option("--agent-ca", invocation.ca, "The authority of an https:// agent")
      ->envname("COWBELL_AGENT_CA");
  parser.add_option("--agent-cert", invocation.certificate, "The certificate to show that agent")
      ->envname("COWBELL_AGENT_CERT");
  parser.add_option("--agent-key", invocation.key, "That certificate's key")
      ->envname("COWBELL_AGENT_KEY");
  parser.add_flag("--json", invocation.json, "Print JSON");
  for (const Subcommand& subcommand : subcommands) declare_subcommand(parser, subcommand, chosen);
  try {
    parser.parse(count, arguments);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ExtrasError&) {
    // Its own message repeats the words, and one of them may be a password.
    return fail("an argument was not expected; --help lists them");
  }
  if (chosen == nullptr) return fail("name a subcommand; --help lists them");
  return chosen->run(invocation);
}

}  // namespace
}  // namespace cowbell::agent

int main(int count, char** arguments) {
  try {
    const cowbell::Result<int> status = cowbell::agent::run_tool(count, arguments);
    if (status) return *status;
    std::fprintf(stderr, "cowbell: %s\n", status.error().message.c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cowbell: %s\n", error.what());
  }
  return cowbell::agent::kCouldNotRun;
}
