#pragma once

#include "server/commands/call.h"

namespace cowbell {

// The HELP subcommand of any container: its subcommands and their summaries.
void reply_with_help(Call& call);

}  // namespace cowbell
