#include "server/app/engine.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/core_info.h"
#include "server/core/dispatcher.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/pauses.h"
#include "server/core/server_state.h"
#include "server/core/shutdown.h"
#include "server/core/transactions.h"
#include "server/core/upkeep.h"
#include "server/core/write_log.h"
#include "server/features/acl/acl.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/features/diagnostics/monitors.h"
#include "server/features/diagnostics/slow_log.h"
#include "server/features/persistence/persistence.h"
#include "server/features/pubsub/pubsub.h"
#include "server/features/pubsub/tracking.h"
#include "server/features/replication/replication.h"
#include "server/features/scripting/scripts.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

// A part's constructor may use only the parts above it.
struct Engine::Parts {
  Config& config;
  Settings& settings;
  const Environment world;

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

Engine::Engine(Config& config, Settings& settings, const Environment& environment)
    : parts_(new Parts{config, settings, environment}) {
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
