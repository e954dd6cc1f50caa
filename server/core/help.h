#pragma once

#include "server/core/call.h"
#include "server/core/command.h"

namespace cowbell {

// The HELP subcommand of any container: its subcommands and their summaries.
void reply_with_help(Call& call);

// Becomes a row of any table.
struct HelpRow {
  template <typename Handler>
  constexpr operator CommandRow<Handler>() const {
    return {name, reply_with_help, 2, kLoading | kStale, categories, {}, "Lists the subcommands."};
  }

  std::string_view name;
  uint32_t categories;
};

constexpr HelpRow help_row(std::string_view name, uint32_t categories = 0) {
  return {name, categories};
}

}  // namespace cowbell
