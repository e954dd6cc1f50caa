#include "server/commands/engine.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/random.h"
#include "server/commands/access/acl.h"
#include "server/commands/blocking.h"
#include "server/commands/change_feed.h"
#include "server/commands/clients.h"
#include "server/commands/command_table.h"
#include "server/commands/core_info.h"
#include "server/commands/diagnostics/latency_monitor.h"
#include "server/commands/diagnostics/monitors.h"
#include "server/commands/diagnostics/slow_log.h"
#include "server/commands/dispatcher.h"
#include "server/commands/hooks.h"
#include "server/commands/info.h"
#include "server/commands/messaging/pubsub.h"
#include "server/commands/messaging/tracking.h"
#include "server/commands/pauses.h"
#include "server/commands/persistence/persistence.h"
#include "server/commands/replication/replication.h"
#include "server/commands/scripts.h"
#include "server/commands/server_state.h"
#include "server/commands/shutdown.h"
#include "server/commands/transactions.h"
#include "server/commands/upkeep.h"
#include "server/commands/write_log.h"
#include "server/config/settings.h"
#include "server/keyspace/evictor.h"
#include "server/keyspace/expirer.h"
#include "server/memory/huge_pages.h"

namespace cowbell {

// A part's constructor may use only the parts above it.
struct Engine::Parts {
  Config& config;
  Settings& settings;
  const Surroundings world;

  Services services{
      .clock = world.clock,
      .host = world.host,
      .config = config,
      .settings = settings,
      .state = state,
      .stats = stats,
      .hooks = hooks,
      .write_log = write_log,
      .info = info,
      .huge_pages = huge_pages,
      .keyspace = keyspace,
      .evictor = evictor,
      .expirer = expirer,
      .commands = commands,
      .clients = clients,
      .changes = changes,
      .transactions = transactions,
      .blocking = blocking,
      .dispatcher = dispatcher,
      .shutdown = shutdown,
      .upkeep = upkeep,
      .pauses = pauses,
      .pubsub = pubsub,
      .tracking = tracking,
      .acl = acl,
      .slow_log = slow_log,
      .latency = latency,
      .monitors = monitors,
      .persistence = persistence,
      .replication = replication,
      .scripts = scripts,
  };
  ServerState state{.started_unix_ms = world.clock.unix_ms(),
                    .hz = settings.upkeep.hz,
                    .run_id = secure_random_hex(40),
                    .kernel_root = world.kernel_root};
  ServerStats stats{};
  Hooks hooks{};
  WriteLog write_log{};
  Info info{};
  Random random{world.seed};
  Heap heap{};
  HugePages huge_pages{
      heap,
      choose_huge_pages(world.kernel_root, settings.upkeep.huge_pages == HugePageSetting::kAuto,
                        settings.upkeep.disable_thp),
      world.huge_page_worker};
  Keyspace keyspace{settings.keyspace,
                    {heap, random, settings.encoding, world.hash_secret},
                    world.lazy_free_worker};
  Evictor evictor{keyspace, world.clock};
  Expirer expirer{keyspace};
  CommandTable commands{};
  Clients clients{services};
  ChangeFeed changes{services};
  Transactions transactions{services};
  Blocking blocking{services};
  Dispatcher dispatcher{services};
  Shutdown shutdown{services};
  Upkeep upkeep{services};
  Pauses pauses{services};
  PubSub pubsub{services};
  Tracking tracking{services};
  Acl acl{services};
  SlowLog slow_log{services};
  LatencyMonitor latency{services};
  Monitors monitors{services};
  CoreInfo core_info{services};
  Persistence persistence{services, world.storage};
  Replication replication{services};
  Scripts scripts{services};
};

Engine::Engine(Config& config, Settings& settings, const Surroundings& surroundings)
    : parts_(new Parts{config, settings, surroundings}) {
  parts_->dispatcher.read_time();
}

Engine::~Engine() = default;

Services& Engine::services() const { return parts_->services; }

Status Engine::start() {
  COWBELL_TRY(parts_->acl.start());
  const HugePageChoice& choice = parts_->huge_pages.choice();
  log::notice("Huge pages: {} ({})", choice.name(), choice.reason);
  parts_->replication.take_configured_role();
  COWBELL_TRY(parts_->persistence.start(parts_->state.is_replica));
  parts_->replication.resume_from(parts_->persistence.loaded_at_start());
  return {};
}

}  // namespace cowbell
