#include "server/app/server.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "common/log.h"
#include "common/random.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/shutdown.h"
#include "server/net/sockets.h"

namespace cowbell {
namespace {

Descriptor take_over_signals() {
  for (const int ignored : {SIGPIPE, SIGHUP, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int taken : {SIGTERM, SIGINT, SIGCHLD}) {
    sigaddset(&signals, taken);
    std::signal(taken, SIG_DFL);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

}  // namespace

Server::Server(Config& config, Settings& settings)
    : config_(config),
      settings_(settings),
      signals_(take_over_signals()),
      wakeups_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      engine_(config, settings,
              {clock_, *this, *lazy_free_worker_, *huge_page_worker_, storage_.get(),
               secure_random(), secure_random(), ""}) {
  poller_.add_readable(signals_.get(), [this] { read_signals(); });
  poller_.add_readable(wakeups_.get(), [this] {
    eventfd_t count = 0;
    eventfd_read(wakeups_.get(), &count);
    wakeup_pending_ = false;
  });
}

Status Server::listen() {
  NetworkSettings& settings = settings_.network;
  if (const Status allowed = allow_descriptors(); !allowed) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    settings.maxclients = std::max<int64_t>(int64_t(limit.rlim_cur) - kOwnDescriptors, 1);
    log::warning("maxclients is lowered to {}: {}", settings.maxclients, allowed.error().message);
  }
  config_.on_change({"maxclients"}, [this] { return allow_descriptors(); });
  const auto open_tcp = [this, &settings] { return listeners_.open_tcp(settings, settings.port); };
  config_.on_change({"port", "bind"}, open_tcp);
  COWBELL_TRY(open_tcp());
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
  const auto open = [this] {
    return tls_listeners_.open_tcp(settings_.network, settings_.tls.port);
  };
  config_.on_change(directives, configure);
  config_.on_change({"tls-port", "bind"}, open);
  COWBELL_TRY(configure());
  return open();
}

Status Server::allow_descriptors() {
  const rlim_t wanted = settings_.network.maxclients + kOwnDescriptors;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= wanted) return {};
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == wanted) return {};
  return fail(
      fmt::format("the limit on open files is {}, and {} are needed", limit.rlim_max, wanted));
}

Status Server::run() {
  COWBELL_TRY(listen());
  service_manager_.loading();
  const Status started = engine_.start();
  if (started && !engine_.shutdown().stopped()) {
    log::notice("Ready to accept connections");
    service_manager_.ready();
    for (int64_t wait_us = 0; !engine_.shutdown().stopped();) {
      poller_.poll(static_cast<int>((wait_us + 999) / 1000));
      stop_if_signalled();
      if (engine_.shutdown().stopped()) break;
      wait_us = engine_.run_upkeep();
      if (end_turn()) wait_us = 0;
    }
    end_turn();
  }
  listeners_.close();
  tls_listeners_.close();
  return engine_.shutdown().stopped() ? Status() : started;
}

bool Server::end_turn() {
  connections_.resume();
  engine_.end_turn();
  service_manager_.alive();
  return connections_.flush();
}

void Server::serve_meanwhile() {
  poller_.poll(0);
  // A script that is cut short must not be saved, so there the signal waits.
  if (engine_.status().load.loading) stop_if_signalled();
  if (end_turn()) wake();
}

void Server::read_signals() {
  signalfd_siginfo signal{};
  while (read(signals_.get(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo != SIGCHLD) stop_signal_ = static_cast<int>(signal.ssi_signo);
  }
}

void Server::stop_if_signalled() {
  if (stop_signal_ == 0) return;
  const bool terminated = std::exchange(stop_signal_, 0) == SIGTERM;
  const ProcessSettings& process = settings_.process;
  const uint32_t flags = terminated ? process.shutdown_on_sigterm : process.shutdown_on_sigint;
  ShutdownRequest request{.now = (flags & kShutdownNow) != 0,
                          .force = (flags & kShutdownForce) != 0};
  if ((flags & (kShutdownSave | kShutdownNoSave)) != 0) request.save = (flags & kShutdownSave) != 0;
  log::notice("Stopping on {}", terminated ? "SIGTERM" : "SIGINT");
  engine_.shutdown().begin(request, nullptr);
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
  connections_.admit(std::move(transport), std::move(facts));
}

Result<Client*> Server::dial(const std::string& host, int64_t port, LinkPeer& peer) {
  LinkFacts facts;
  Result<Descriptor> socket = start_connecting(host, port, dials_++, facts);
  COWBELL_TRY(socket);
  tune_tcp(socket->get(), settings_.network.tcp_keepalive);
  std::unique_ptr<Transport> transport = settings_.replication.tls_replication
                                             ? tls_.connect(std::move(*socket))
                                             : plain_transport(std::move(*socket));
  return &connections_.add(std::move(transport), std::move(facts), &peer);
}

}  // namespace cowbell
