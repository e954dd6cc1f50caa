#include "server/core/help.h"

#include <fmt/core.h>

#include "server/core/command_table.h"

namespace cowbell {

void reply_with_help(Call& call) {
  const KnownCommand& container = *call.command().container;
  Reply& reply = call.reply();
  reply.array(1 + 2 * container.subcommands.size());
  reply.status(fmt::format("{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
                           to_upper(container.name)));
  for (const KnownCommand* subcommand : container.subcommands) {
    reply.status(to_upper(subcommand->name.substr(container.name.size() + 1)));
    reply.status(fmt::format("    {}", subcommand->summary));
  }
}

}  // namespace cowbell
