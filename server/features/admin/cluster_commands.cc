// What a Redis without cluster support and without modules answers. Client libraries probe with
// these, and tell a standalone server by the error.

#include <fmt/core.h>

#include "common/version.h"
#include "server/core/call.h"
#include "server/core/command.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/admin/commands.h"

namespace cowbell {
namespace {

void standalone_no_cluster(Call& /*call*/) { refuse("This instance has cluster support disabled"); }
void standalone_module_list(Call& call) { call.reply().array(0); }
void standalone_module_load(Call& /*call*/) {
  refuse("Error loading the extension. Modules are not supported.");
}
void standalone_module_unload(Call& /*call*/) {
  refuse("Error unloading module: no such module with that name");
}

void standalone_lolwut(Call& call) {
  if (call.size() >= 3 && call.is(1, "version")) to_integer(call[2]);
  call.reply().verbatim(
      fmt::format("More cowbell! Cowbell {}, answering as Redis ver. 7.0.15\n", version()));
}

constexpr Command cluster_row(std::string_view name, int arity, uint32_t flags,
                              uint32_t categories = 0) {
  return {name,
          standalone_no_cluster,
          arity,
          flags,
          categories,
          {},
          "Fails: this server is never part of a cluster."};
}

constexpr uint32_t kClusterChangeFlags = kAdmin | kStale | kNoAsyncLoading;
constexpr uint32_t kModuleChangeFlags = kAdmin | kNoScript | kNoAsyncLoading | kProtected;

constexpr Command kStandaloneCommands[] = {
    {"cluster", nullptr, -2, 0, 0, {}, "Fails: this server is never part of a cluster."},
    cluster_row("cluster|addslots", -3, kClusterChangeFlags),
    cluster_row("cluster|addslotsrange", -4, kClusterChangeFlags),
    cluster_row("cluster|bumpepoch", 2, kClusterChangeFlags),
    cluster_row("cluster|count-failure-reports", 3, kAdmin | kStale),
    cluster_row("cluster|countkeysinslot", 3, kStale),
    cluster_row("cluster|delslots", -3, kClusterChangeFlags),
    cluster_row("cluster|delslotsrange", -4, kClusterChangeFlags),
    cluster_row("cluster|failover", -2, kClusterChangeFlags),
    cluster_row("cluster|flushslots", 2, kClusterChangeFlags),
    cluster_row("cluster|forget", 3, kClusterChangeFlags),
    cluster_row("cluster|getkeysinslot", 4, kStale),
    cluster_row("cluster|help", 2, kLoading | kStale),
    cluster_row("cluster|info", 2, kStale),
    cluster_row("cluster|keyslot", 3, kStale),
    cluster_row("cluster|links", 2, kStale),
    cluster_row("cluster|meet", -4, kClusterChangeFlags),
    cluster_row("cluster|myid", 2, kStale),
    cluster_row("cluster|nodes", 2, kStale),
    cluster_row("cluster|replicas", 3, kAdmin | kStale),
    cluster_row("cluster|replicate", 3, kClusterChangeFlags),
    cluster_row("cluster|reset", -2, kAdmin | kNoScript | kStale),
    cluster_row("cluster|saveconfig", 2, kClusterChangeFlags),
    cluster_row("cluster|set-config-epoch", 3, kClusterChangeFlags),
    cluster_row("cluster|setslot", -4, kClusterChangeFlags),
    cluster_row("cluster|shards", 2, kStale),
    cluster_row("cluster|slaves", 3, kAdmin | kStale),
    cluster_row("cluster|slots", 2, kStale),
    cluster_row("asking", 1, kFast, kAclConnection),
    cluster_row("readonly", 1, kLoading | kStale | kFast, kAclConnection),
    cluster_row("readwrite", 1, kLoading | kStale | kFast, kAclConnection),
    {"module", nullptr, -2, 0, 0, {}, "Answers as a server without modules does."},
    {"module|list", standalone_module_list, 2, kAdmin | kNoScript, 0, {}, "Gives an empty list."},
    {"module|load",
     standalone_module_load,
     -3,
     kModuleChangeFlags,
     0,
     {},
     "Fails: modules are not supported."},
    {"module|loadex",
     standalone_module_load,
     -3,
     kModuleChangeFlags,
     0,
     {},
     "Fails: modules are not supported."},
    {"module|unload",
     standalone_module_unload,
     3,
     kModuleChangeFlags,
     0,
     {},
     "Fails: no module is loaded."},
    help_row("module|help"),
    {"lolwut", standalone_lolwut, -1, kReadOnly | kFast, 0, {}, "Gives the version."},
};

}  // namespace

void add_cluster_commands(CommandTable& table) { table.add(kStandaloneCommands); }

}  // namespace cowbell
