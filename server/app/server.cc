#include "server/app/server.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

#include "common/log.h"
#include "common/random.h"
#include "server/app/crash_report.h"
#include "server/app/placement.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/dispatcher.h"
#include "server/core/shutdown.h"
#include "server/net/sockets.h"

namespace cowbell {
namespace {

// How long the look-up of a name in `bind` may take: at the start, and while clients are waiting.
constexpr std::chrono::minutes kLookupAtStart{5};
constexpr std::chrono::milliseconds kLookupWhileServing{100};

Storage with_spawner(const Storage& storage, Spawner& spawner) {
  return {storage.files,       spawner,        storage.log_writer, storage.log_syncer,
          storage.file_worker, storage.watcher};
}

}  // namespace

size_t Server::address_bytes_for_threads(const Settings& settings) {
  return IoThreads::kAddressBytesEach * static_cast<size_t>(settings.network.io_threads - 1);
}

Server::Server(Config& config, Settings& settings, Placement& placement)
    : config_(config),
      settings_(settings),
      placement_(placement),
      stop_signals_(clock_, settings.process, poller_, service_manager_),
      wakeups_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      engine_(config, settings,
              {clock_, *this, *lazy_free_worker_, *huge_page_worker_,
               with_spawner(storage_.get(), placement), secure_random(), secure_random(), "",
               address_bytes_for_threads(settings)}) {
  poller_.add_readable(wakeups_.get(), [this] {
    eventfd_t count = 0;
    eventfd_read(wakeups_.get(), &count);
    wakeup_pending_ = false;
  });
}

int64_t Server::own_descriptors() const {
  return 32 + IoThreads::kDescriptorsEach * (settings_.network.io_threads - 1);
}

Status Server::listen() {
  NetworkSettings& settings = settings_.network;
  if (const Status allowed = allow_descriptors(); !allowed) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    settings.maxclients = std::max<int64_t>(int64_t(limit.rlim_cur) - own_descriptors(), 1);
    log::warning("maxclients is lowered to {}: {}", settings.maxclients, allowed.error().message);
  }
  config_.on_change({"maxclients"}, [this] { return allow_descriptors(); });
  config_.on_change({"port", "bind"}, [this, &settings] {
    return listeners_.open_tcp(settings, settings.port, kLookupWhileServing);
  });
  COWBELL_TRY(listeners_.open_tcp(settings, settings.port, kLookupAtStart));
  COWBELL_TRY(listeners_.open_unix(settings));
  COWBELL_TRY(listen_for_tls());
  if (listeners_.empty() && tls_listeners_.empty()) {
    return fail("nothing to listen on: set port, tls-port or unixsocket");
  }
  return {};
}

Status Server::listen_for_tls() {
  std::vector<std::string_view> directives;
  for (const Directive& directive : config_.directives()) {
    if (directive.name.starts_with("tls-")) directives.push_back(directive.name);
  }
  const auto configure = [this] { return tls_.configure(settings_); };
  const auto open = [this](std::chrono::milliseconds wait) {
    return tls_listeners_.open_tcp(settings_.network, settings_.tls.port, wait);
  };
  config_.on_change(directives, configure);
  config_.on_change({"tls-port", "bind"}, [open] { return open(kLookupWhileServing); });
  COWBELL_TRY(configure());
  return open(kLookupAtStart);
}

Status Server::allow_descriptors() {
  const rlim_t wanted = settings_.network.maxclients + own_descriptors();
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= wanted) return {};
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == wanted) return {};
  return fail(
      fmt::format("the limit on open files is {}, and {} are needed", limit.rlim_max, wanted));
}

Status Server::run() {
  report_crashes(settings_.process, engine_.dispatcher().calls());
  placement_.move_to_server_cpus();
  if (const Status applied = placement_.apply_oom_score(); !applied)
    log::warning("Not using oom-score-adj: {}", applied.error().message);
  config_.on_change({"oom-score-adj", "oom-score-adj-values"},
                    [this] { return placement_.apply_oom_score(); });
  COWBELL_TRY(listen());
  COWBELL_TRY(io_threads_.start(settings_.network.io_threads - 1, [this] { wake(); }));
  service_manager_.loading();
  const Status started = engine_.start();
  if (started && !engine_.shutdown().stopped()) {
    log::notice("Ready to accept connections");
    service_manager_.ready();
    for (int64_t wait_us = 0; !engine_.shutdown().stopped();) {
      poll(static_cast<int>((wait_us + 999) / 1000));
      stop_signals_.act(engine_.shutdown());
      if (engine_.shutdown().stopped()) break;
      wait_us = engine_.run_upkeep();
      if (end_turn()) wait_us = 0;
    }
    end_turn();
  }
  io_threads_.stop();
  listeners_.close();
  tls_listeners_.close();
  return engine_.shutdown().stopped() ? Status() : started;
}

void Server::poll(int timeout_ms) {
  poller_.poll(timeout_ms);
  sessions_.collect();
}

bool Server::end_turn() {
  sessions_.resume();
  engine_.end_turn();
  placement_.set_role(engine_.status().role.is_replica);
  service_manager_.alive();
  return sessions_.flush();
}

void Server::serve_meanwhile() {
  poll(0);
  // A script that is cut short must not be saved, so there the signal waits.
  if (engine_.status().load.loading) stop_signals_.act(engine_.shutdown());
  if (end_turn()) wake();
}

void Server::announce_stopping(bool stopping) {
  if (stopping) {
    stop_signals_.on_attempt();
    service_manager_.saving();
  } else {
    stop_signals_.on_failure();
    service_manager_.not_stopping(engine_.shutdown().failure());
  }
}

void Server::stop() {
  service_manager_.stopping();
  wake();
}

void Server::wake() {
  if (!wakeup_pending_.exchange(true)) eventfd_write(wakeups_.get(), 1);
}

void Server::watch(int descriptor, std::function<void()> on_readable) {
  poller_.add_readable(descriptor, std::move(on_readable));
}

void Server::accept(std::unique_ptr<Transport> transport) {
  LinkFacts facts = facts_of(transport->descriptor());
  if (!facts.is_unix) tune_tcp(facts.descriptor, settings_.network.tcp_keepalive);
  sessions_.admit(std::move(transport), std::move(facts));
}

Result<Client*> Server::dial(const std::string& host, int64_t port, LinkPeer& peer) {
  const Result<Route> route = resolver_.find(host, settings_.network.bind_source_addr);
  COWBELL_TRY(route);
  // Each in turn, so that one that cannot be reached is not tried for ever.
  const SocketAddress address =
      route->destinations[dials_++ % route->destinations.size()].with_port(port);
  Result<Descriptor> socket = start_connecting(address, route->sources);
  COWBELL_TRY(socket);
  LinkFacts facts = facts_of(socket->get());
  facts.address = address_text(address);
  tune_tcp(socket->get(), settings_.network.tcp_keepalive);
  std::unique_ptr<Transport> transport = settings_.replication.tls_replication
                                             ? tls_.connect(std::move(*socket))
                                             : plain_transport(std::move(*socket));
  return &sessions_.add(std::move(transport), std::move(facts), &peer);
}

}  // namespace cowbell
