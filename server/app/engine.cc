// Builds the server from its parts, and lists its commands and its periodic work.

#include "server/app/engine.h"

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "server/commands/data_commands.h"
#include "server/config/settings.h"
#include "server/core/admission.h"
#include "server/core/blocking.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/observers.h"
#include "server/core/pauses.h"
#include "server/core/shutdown.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/core/ticker.h"
#include "server/core/transaction_commands.h"
#include "server/core/transactions.h"
#include "server/core/upkeep.h"
#include "server/features/acl/acl.h"
#include "server/features/acl/commands.h"
#include "server/features/admin/commands.h"
#include "server/features/clients/client_report.h"
#include "server/features/clients/commands.h"
#include "server/features/diagnostics/commands.h"
#include "server/features/diagnostics/hot_keys.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/features/diagnostics/monitors.h"
#include "server/features/diagnostics/slow_log.h"
#include "server/features/info/commands.h"
#include "server/features/info/keyspace_info.h"
#include "server/features/info/memory_info.h"
#include "server/features/info/server_info.h"
#include "server/features/keystats/key_stats.h"
#include "server/features/migration/commands.h"
#include "server/features/migration/migration_links.h"
#include "server/features/persistence/commands.h"
#include "server/features/persistence/data_swap.h"
#include "server/features/persistence/first_base_waits.h"
#include "server/features/persistence/persistence.h"
#include "server/features/persistence/restore.h"
#include "server/features/pubsub/commands.h"
#include "server/features/pubsub/pubsub.h"
#include "server/features/pubsub/tracking.h"
#include "server/features/replication/commands.h"
#include "server/features/replication/crash_recovery.h"
#include "server/features/replication/replication.h"
#include "server/features/scripting/commands.h"
#include "server/features/scripting/scripts.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

// Each part is given the parts that it uses, which all stand above it.
struct Engine::Parts {
  void add_commands();

  Config& config;
  Settings& settings;
  const Environment world;

  // store
  Random random{world.seed};
  Heap heap{default_heap_capacity(world.address_bytes_set_aside)};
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

  // core, as far as features build on it
  ServerStatus status{};
  ServerStats stats{};
  Hooks hooks{};
  Info info{};
  Ticker ticker{settings.upkeep};
  CallStack calls{};
  CommandTable commands{};
  CommandObservers observers{};
  Clients clients{world.clock, hooks};
  Transactions transactions{keyspace, hooks};
  Blocking blocking{keyspace, stats, hooks};
  ChangeFeed changes{keyspace, transactions, blocking, hooks};
  Pauses pauses{world.clock, keyspace, clients};
  Shutdown shutdown{world.host, status.load, status.script, clients, blocking};

  // pubsub, clients, acl and diagnostics
  PubSub pubsub{config, settings.commands, calls, changes, hooks, info};
  Tracking tracking{settings.commands, calls, observers, clients, changes, hooks, info};
  ClientReport client_report{keyspace, transactions, pubsub, tracking};
  Acl acl{world.clock, config,  settings, stats,         calls,
          commands,    clients, pubsub,   client_report, hooks};
  SlowLog slow_log{world.clock, config, settings.commands, calls, hooks};
  LatencyMonitor latency{world.clock, settings.commands, commands, hooks, info};
  Monitors monitors{world.clock, config, status.load, calls, observers, hooks};
  HotKeys hot_keys{world.clock, random, observers};

  // The rest of core, which sees `acl` as AccessControl and `latency` as LatencyRecorder.
  Admission admission{settings, evictor, status, commands, transactions, pauses, latency, acl};
  Dispatcher dispatcher{world.clock,   settings,         keyspace,  status.role,
                        status.stream, status.write_log, stats,     calls,
                        commands,      observers,        clients,   transactions,
                        blocking,      changes,          admission, hooks};
  Upkeep upkeep{world.clock, settings,      keyspace, huge_pages, evictor, expirer,
                status.role, status.stream, stats,    clients,    latency};

  // info
  ServerInfo server_info{world.clock, config,  settings, keyspace, stats, ticker,
                         commands,    clients, blocking, hooks,    info};
  MemoryInfo memory_info{world.kernel_root, keyspace, huge_pages, evictor, status.stream,
                         status.write_log,  clients,  hooks,      info};
  KeyspaceInfo keyspace_info{keyspace, evictor, expirer, hooks, info};

  // keystats
  KeyStats key_stats{settings, keyspace, evictor, calls, observers, changes, hooks, info};

  // scripting
  Scripts scripts{world.clock, world.host, settings.commands, status.script, stats,     commands,
                  clients,     changes,    shutdown,          acl,           admission, dispatcher,
                  info};

  // persistence
  Snapshots snapshots{world.clock, world.host, settings.persistence, keyspace};
  Loading loading{
      world.clock, world.host, settings.persistence, keyspace, status.load,         commands,
      clients,     shutdown,   dispatcher,           info,     world.storage.files, snapshots};
  ChildSlot child_slot{
      world.clock, world.host, world.kernel_root, settings.persistence, keyspace, huge_pages,
      hooks,       info,       world.storage};
  KeptSnapshots kept_snapshots{world.clock, world.storage.files};
  RdbFile rdb_file{world.storage, kept_snapshots};
  AppendLog append_log{world.clock, world.host, settings.persistence, keyspace, status.write_log,
                       clients,     changes,    world.storage};
  AofKeeper aof{world.clock, world.host, settings.persistence, keyspace,   status.script,
                hooks,       info,       world.storage,        child_slot, snapshots,
                append_log,  rdb_file};
  Saver saver{world.clock, world.host,    settings.persistence, keyspace,  changes,  hooks,
              info,        world.storage, child_slot,           snapshots, rdb_file, aof};
  Persistence persistence{world.clock,   world.host,    config,      settings.persistence,
                          keyspace,      status.load,   status.disk, status.script,
                          calls,         changes,       shutdown,    hooks,
                          info,          world.storage, snapshots,   loading,
                          child_slot,    saver,         aof,         rdb_file,
                          kept_snapshots};
  DataSwap data_swap{world.clock, world.kernel_root, settings,   keyspace, changes,
                     hooks,       snapshots,         persistence};
  Restore restore{status.role, blocking, pauses, persistence, data_swap};
  FirstBaseWaits first_base_waits{config, blocking, aof};

  // replication
  History history{};
  Replicas replicas{world.clock, settings, status.role, status.stream, stats, hooks, history};
  FullSync full_sync{world.clock, world.host, settings.replication, status.role, persistence,
                     history,     replicas};
  StreamApplier applier{settings, keyspace, commands, dispatcher, replicas};
  PrimaryLink primary_link{world.clock, world.host,    settings,    keyspace,    status.write_log,
                           status.load, status.script, status.role, clients,     hooks,
                           history,     replicas,      applier,     persistence, data_swap};
  AckWaits ack_waits{world.clock, settings.process, status.script, status.role,
                     blocking,    pauses,           shutdown,      history,
                     replicas,    status.write_log, append_log};
  LocalExpiry local_expiry{keyspace, status.role, changes};
  Replication replication{world.clock, config,      settings.replication,
                          keyspace,    status.role, calls,
                          blocking,    changes,     hooks,
                          info,        persistence, history,
                          replicas,    full_sync,   primary_link,
                          ack_waits,   local_expiry};
  CrashRecovery crash_recovery{
      world.clock,
      settings,
      status.role,
      status.recovery,
      observers,
      shutdown,
      persistence,
      replication,
      {world.host.is_supervised(),
       [this] { return pubsub.subscribers(Subscription::kChannel).contains(kSentinelChannel); }}};

  // migration
  MigrationLinks migration_links{world.clock, info};
};

void Engine::Parts::add_commands() {
  add_data_commands(commands);
  add_transaction_commands(commands, transactions, acl, dispatcher);
  add_pubsub_commands(commands, pubsub);
  add_client_commands(commands, clients, client_report, acl, pauses, blocking);
  add_tracking_commands(commands, tracking, clients);  // Subcommands of CLIENT.
  add_acl_commands(commands, acl, hooks, world.clock);
  add_diagnostics_commands(commands, slow_log, latency, monitors);
  add_hot_keys_commands(commands, hot_keys);
  add_memory_commands(commands, memory_info, huge_pages);
  add_keystats_commands(commands, key_stats);
  add_script_commands(commands, scripts);
  add_function_commands(commands, scripts, world.clock);
  add_persistence_commands(commands, persistence, restore);
  add_replication_commands(commands, replication, crash_recovery, status.role, world.clock);
  add_migrate_commands(commands, migration_links);
  add_cluster_commands(commands, status.stream);
  add_module_commands(commands);
  add_command_commands(commands);
  add_config_commands(commands, config, acl, hooks, first_base_waits);
  add_debug_commands(commands,
                     {data_swap, status.load, expirer, transactions, ticker, config, acl, history});
  add_server_commands(commands, world.clock, info, shutdown, status.script);
}

Engine::Engine(Config& config, Settings& settings, const Environment& environment)
    : parts_(new Parts{config, settings, environment}) {
  parts_->add_commands();
  parts_->acl.create_default_user();
  follow_import_mode(config, settings.commands, parts_->pauses);
  FunctionLibraries& libraries = parts_->scripts.libraries();
  parts_->snapshots.set_libraries({
      .sources = [&libraries] { return libraries.sources(); },
      .install =
          [&libraries](const std::vector<std::string>& sources) {
            return libraries.restore(sources, FunctionLibraries::Existing::kFlush, 0);
          },
  });
  parts_->dispatcher.read_time();
}

Engine::~Engine() = default;

Status Engine::start() {
  COWBELL_TRY(parts_->acl.start());
  const HugePageChoice& choice = parts_->huge_pages.choice();
  log::notice("Huge pages: {} ({})", choice.name(), choice.reason);
  parts_->replication.take_configured_role();
  COWBELL_TRY(parts_->persistence.start(parts_->status.role.is_replica));
  parts_->replication.resume_from(parts_->persistence.loaded_at_start());
  parts_->crash_recovery.start();
  return {};
}

void Engine::tick() {
  Parts& parts = *parts_;
  parts.shutdown.tick();
  parts.tracking.tick();
  parts.hot_keys.tick();
  parts.server_info.tick();
  parts.memory_info.tick();
  // There is one child at a time, so a rewrite or a save goes before a full sync.
  parts.persistence.tick();
  parts.restore.tick();
  parts.crash_recovery.tick();
  parts.replication.tick();
  const bool feeds_replicas = !parts.replicas.all().empty() && !parts.status.role.is_replica &&
                              parts.pauses.scope() == PauseScope::kNone;
  parts.key_stats.tick(parts.ticker.hz(), feeds_replicas);
  parts.migration_links.tick();
  parts.world.host.inspect_connections(parts.ticker.hz());
  parts.upkeep.tick(parts.ticker.hz());
}

void Engine::end_turn() {
  Parts& parts = *parts_;
  parts.pauses.end_turn();
  parts.tracking.end_turn();
  // This collects a child that has ended, so that a full sync can go on in the same turn.
  parts.persistence.poll();
  parts.first_base_waits.end_turn();
  parts.replication.end_turn();
}

int64_t Engine::run_upkeep() {
  constexpr int64_t kLazyFreePollUs = 1000;
  Parts& parts = *parts_;
  parts.dispatcher.read_time();
  const int64_t now_us = parts.dispatcher.monotonic_us();
  const int64_t now_ms = parts.keyspace.now_ms();
  if (parts.ticker.advance(now_us, parts.clients.size())) tick();
  const bool unfinished = parts.upkeep.run();
  parts.dispatcher.serve_blocked();
  parts.blocking.time_out(now_ms);
  if (unfinished) return 0;

  int64_t wait_us = parts.ticker.next_us() - now_us;
  if (parts.keyspace.lazy_free().pending_objects() != 0) {
    wait_us = std::min(wait_us, kLazyFreePollUs);
  }
  if (const std::optional<int64_t> deadline = parts.blocking.next_deadline_ms()) {
    wait_us = std::min(wait_us, (std::min(*deadline - now_ms, int64_t{1000}) + 1) * 1000);
  }
  return wait_us;
}

const Keyspace& Engine::keyspace() const { return parts_->keyspace; }
const ServerStatus& Engine::status() const { return parts_->status; }
ServerStats& Engine::stats() const { return parts_->stats; }
Clients& Engine::clients() const { return parts_->clients; }
Dispatcher& Engine::dispatcher() const { return parts_->dispatcher; }
Shutdown& Engine::shutdown() const { return parts_->shutdown; }
Persistence& Engine::persistence() const { return parts_->persistence; }

}  // namespace cowbell
