#pragma once

// What a stack says that the server was doing. This is all that the agent knows of the functions of
// Redis, Valkey and Cowbell.

#include <optional>
#include <string>
#include <string_view>

#include "agent/model/stall_stacks.h"

namespace cowbell::agent {

bool is_doing(const StackSample& sample, std::string_view work);
// The most telling work that took at least `seconds`, such as "freeing"; empty if none did.
std::string main_work(const StallStacks& stacks, double seconds);

struct RunningCommand {
  std::string_view function;
  uint64_t clock_mark = 0;  // Differs from one command to the next; 0 if it is not known.
};

// The client's own command, not one that its script or transaction calls.
std::optional<RunningCommand> command_in(const StackSample& sample);
// The innermost function with a name that is not the C library's; empty if there is none.
std::string_view caller_in(const StackSample& sample);

}  // namespace cowbell::agent
