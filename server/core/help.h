#pragma once

#include "server/core/call.h"
#include "server/core/command.h"

namespace cowbell {

// The HELP subcommand of any container: its subcommands and their summaries.
void reply_with_help(Call& call);

constexpr Command help_row(std::string_view name, uint32_t categories = 0) {
  return {name, reply_with_help, 2, kLoading | kStale, categories, {}, "Lists the subcommands."};
}

}  // namespace cowbell
