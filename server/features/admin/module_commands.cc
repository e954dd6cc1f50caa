// MODULE, as a server without modules answers it.

#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/admin/commands.h"

namespace cowbell {
namespace {

void module_list(Call& call) { call.reply().array(0); }
void module_load(Call& /*call*/) {
  refuse("Error loading the extension. Modules are not supported.");
}
void module_unload(Call& /*call*/) {
  refuse("Error unloading module: no such module with that name");
}

}  // namespace

void add_module_commands(CommandTable& table) {
  constexpr uint32_t kChanges = kAdmin | kNoScript | kNoAsyncLoading | kProtected;
  // clang-format off
  static constexpr Command kCommands[] = {
    {"module", nullptr, -2, 0, 0, {}, "Answers as a server without modules does."},
    {"module|list", module_list, 2, kAdmin | kNoScript, 0, {}, "Gives an empty list."},
    {"module|load", module_load, -3, kChanges, 0, {}, "Fails: modules are not supported."},
    {"module|loadex", module_load, -3, kChanges, 0, {}, "Fails: modules are not supported."},
    {"module|unload", module_unload, 3, kChanges, 0, {}, "Fails: no module is loaded."},
    help_row("module|help"),
  };
  // clang-format on
  table.add(kCommands);
}

}  // namespace cowbell
