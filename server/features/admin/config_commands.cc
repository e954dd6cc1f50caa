// CONFIG.

#include <map>

#include "common/log.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/hooks.h"
#include "server/core/pauses.h"
#include "server/features/acl/acl.h"
#include "server/features/admin/commands.h"
#include "server/features/persistence/first_base_waits.h"

namespace cowbell {
namespace {

struct ConfigParts {
  Config& config;
  const Acl& acl;
  const Hooks& hooks;
  FirstBaseWaits& first_base;
};

void config_get(Call& call, ConfigParts parts) {
  const Config& config = parts.config;
  std::map<std::string_view, const Directive*> found;
  for (const std::string_view pattern : call.words().subspan(2)) {
    if (const Directive* named = config.find(pattern)) {
      found.emplace(pattern, named);
      continue;
    }
    for (const Directive& directive : config.directives()) {
      if (directive.has(kUnlisted)) continue;
      for (const std::string_view name : {directive.name, directive.alias}) {
        if (!name.empty() && glob_matches(pattern, name, /*ignore_case=*/true))
          found.emplace(name, &directive);
      }
    }
  }
  call.reply().map(found.size());
  for (const auto& [name, directive] : found) {
    call.reply().bulk(name);
    call.reply().bulk(directive->syntax.show());
  }
}

void config_set(Call& call, ConfigParts parts) {
  if (call.size() % 2 != 0) refuse_syntax();
  const bool may_set_guarded =
      passes(call.settings().security.enable_protected_configs, call.client());
  if (const Status set = parts.config.set(call.words().subspan(2), may_set_guarded); !set)
    refuse(set.error().message);
  for (size_t i = 2; i < call.size(); i += 2) {
    if (call.is(i, "appendonly")) return parts.first_base.reply_when_on(call);
  }
  call.reply().ok();
}

void config_rewrite(Call& call, ConfigParts parts) {
  const Config& config = parts.config;
  if (config.file().empty()) refuse("The server is running without a config file");
  if (const Status written = config.rewrite(parts.acl.config_lines()); !written) {
    log::warning("CONFIG REWRITE failed: {}", written.error().message);
    refuse("Rewriting config file: " + written.error().message);
  }
  log::notice("CONFIG REWRITE has written {}", config.file());
  call.reply().ok();
}

void config_resetstat(Call& call, ConfigParts parts) {
  parts.hooks.stats_reset();
  call.reply().ok();
}

constexpr uint32_t kConfigFlags = kAdmin | kNoScript | kLoading | kStale;

// clang-format off
constexpr FeatureCommand<ConfigParts> kConfigurationCommands[] = {
    {"config", nullptr, -2, 0, 0, {}, "Reads and changes the configuration."},
    {"config|get", config_get, -3, kConfigFlags, 0, {}, "Gives the directives that match patterns."},
    {"config|resetstat", config_resetstat, 2, kConfigFlags, 0, {}, "Sets INFO's counters to zero."},
    {"config|rewrite", config_rewrite, 2, kConfigFlags, 0, {}, "Writes the present values to the configuration file."},
    {"config|set", config_set, -4, kConfigFlags, 0, {}, "Changes directives: all of them or none."},
    help_row("config|help"),
};
// clang-format on

}  // namespace

void add_config_commands(CommandTable& table, Config& config, const Acl& acl, const Hooks& hooks,
                         FirstBaseWaits& first_base) {
  table.add(kConfigurationCommands, {config, acl, hooks, first_base});
}

void follow_import_mode(Config& config, const CommandSettings& settings, Pauses& pauses) {
  pauses.set_importing(settings.import_mode);
  config.on_change({"import-mode"}, [&]() -> Status {
    pauses.set_importing(settings.import_mode);
    return {};
  });
}

}  // namespace cowbell
