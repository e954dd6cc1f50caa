// The operator's tool. Each subcommand is a file in subcommands/.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <span>

#include "agent/cli/spelling.h"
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

// A subcommand or an option that the parser takes.
struct Keyword {
  std::string name;
  std::string help;
  const CLI::App* subcommand = nullptr;
  bool takes_value = false;
};

// What may follow `command`: its subcommands, its options, and the options of those above it.
std::vector<Keyword> keywords_after(const CLI::App& command) {
  std::vector<Keyword> keywords;
  for (const CLI::App* inner : command.get_subcommands({})) {
    keywords.push_back({inner->get_name(), inner->get_description(), inner});
  }
  for (const CLI::App* owner = &command; owner != nullptr; owner = owner->get_parent()) {
    for (const CLI::Option* option : owner->get_options()) {
      if (option->get_lnames().empty()) continue;
      if (owner != &command && option == owner->get_help_ptr()) continue;
      keywords.push_back({"--" + option->get_lnames().front(), option->get_description(), nullptr,
                          option->get_items_expected_min() > 0});
    }
  }
  return keywords;
}

// For the scripts in packaging/completion. Prints "NAME<tab>HELP" for each keyword that the last
// word begins. Where a value belongs it prints nothing, and the shell offers files.
void print_completions(const CLI::App& parser, std::span<char*> words) {
  std::vector<Keyword> keywords = keywords_after(parser);
  bool at_value = false;
  for (const std::string_view word : words.first(words.size() - 1)) {
    // Bash makes three words of --name=value.
    if (at_value) {
      at_value = word == "=";
      continue;
    }
    const auto known = std::ranges::find(keywords, word, &Keyword::name);
    if (known == keywords.end()) continue;
    at_value = known->takes_value;
    if (known->subcommand != nullptr) keywords = keywords_after(*known->subcommand);
  }
  if (at_value) return;
  const std::string_view begun = words.back();
  for (const Keyword& keyword : keywords) {
    if (!keyword.name.starts_with(begun)) continue;
    if (begun.empty() && keyword.subcommand == nullptr) continue;
    const std::string sentence = keyword.help.substr(0, keyword.help.find(". "));
    std::printf("%s\t%s\n", keyword.name.c_str(), sentence.c_str());
  }
}

// The parser's own message repeats the words, and one of them may be a password.
std::string unexpected_argument_message(const CLI::App& parser) {
  const CLI::App* command = &parser;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  std::vector<std::string> names;
  for (const Keyword& keyword : keywords_after(*command)) names.push_back(keyword.name);
  const std::string word = parser.remaining(true).at(0);
  const auto meant = likely_meant(word.substr(0, word.find('=')), names);
  return "an argument was not expected; " +
         (meant ? "did you mean " + *meant + "?" : "--help lists them");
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
  if (count > 2 && std::string_view(arguments[1]) == "__complete") {
    print_completions(parser, {arguments + 2, arguments + count});
    return 0;
  }
  try {
    parser.parse(count, arguments);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ExtrasError&) {
    return fail(unexpected_argument_message(parser));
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
