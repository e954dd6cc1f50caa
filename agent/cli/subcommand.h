#pragma once

// cli/subcommands/NAME.cc defines `Subcommand NAME_subcommand()`, and is registered by its file
// name. Options are declared as data, so that only main.cc compiles the option parser.

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "common/result.h"

namespace cowbell::agent {

struct Option {
  // "--name" for an option, "name" for a positional argument. A bool takes no value.
  std::string name;
  std::string help;
  // Holds the default. It must live as long as `run`, which can capture a shared_ptr to it.
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*> value;
  bool required = false;
};

// The options that every subcommand takes.
struct Invocation {
  std::string agent;  // The agent's HTTP address, as host:port or https://host:port.
  bool json = false;
  // For an agent that speaks TLS or wants a login. The password is COWBELL_AGENT_PASSWORD.
  std::string user;
  std::string ca;
  std::string certificate;
  std::string key;
};

// The exit status for a Failure, which is printed as one line, and for bad usage.
inline constexpr int kCouldNotRun = 3;

struct Subcommand {
  std::string name;
  std::string help;
  std::vector<Option> options;
  // Returns the exit status. Empty if one of `subcommands` must be named.
  std::function<Result<int>(const Invocation&)> run;
  std::vector<Subcommand> subcommands;
};

// The body of the agent's answer to a GET of `path`, such as "/api/v1/targets".
Result<std::string> ask_agent(const Invocation& invocation, const std::string& path);

}  // namespace cowbell::agent
