#pragma once

// The event loop, with the engine and the sockets that it drives.

#include <atomic>
#include <memory>

#include "common/clock.h"
#include "common/worker.h"
#include "server/app/engine.h"
#include "server/app/stop_signals.h"
#include "server/core/host.h"
#include "server/core/resolver.h"
#include "server/net/listeners.h"
#include "server/net/service_manager.h"
#include "server/net/sessions.h"
#include "server/net/tls.h"

namespace cowbell {

class Placement;

class Server final : public Host {
 public:
  // What the I/O threads will need of `ulimit -v`.
  static size_t address_bytes_for_threads(const Settings& settings);

  // Takes over SIGTERM, SIGINT and SIGCHLD.
  Server(Config& config, Settings& settings, Placement& placement);

  // Listens, loads, and serves until it is told to stop.
  Status run();

  void serve_meanwhile() override;
  void keep_alive() override { service_manager_.alive(); }
  void wake() override;
  void announce_stopping(bool stopping) override;
  bool is_supervised() const override { return service_manager_.is_supervised(); }
  void stop() override;
  void inspect_connections(int64_t hz) override { sessions_.inspect_some(hz); }
  void watch(int descriptor, std::function<void()> on_readable) override;
  void unwatch(int descriptor) override { poller_.remove(descriptor); }
  Result<Client*> dial(const std::string& host, int64_t port, LinkPeer& peer) override;

 private:
  // Beyond one for each client.
  int64_t own_descriptors() const;
  Status listen();
  Status allow_descriptors();
  Status listen_for_tls();
  void accept(std::unique_ptr<Transport> transport);
  void poll(int timeout_ms);
  bool end_turn();

  Config& config_;
  Settings& settings_;
  Placement& placement_;
  SystemClock clock_;
  ServiceManager service_manager_{clock_};
  Poller poller_;
  StopSignals stop_signals_;
  Descriptor wakeups_;
  std::atomic<bool> wakeup_pending_ = false;
  std::unique_ptr<Worker> lazy_free_worker_ = start_worker_thread("cowbell-free");
  std::unique_ptr<Worker> huge_page_worker_ = start_worker_thread("cowbell-huge");
  Resolver resolver_{start_worker_thread("resolver")};
  RealStorage storage_;
  Engine engine_;
  IoThreads io_threads_;
  Sessions sessions_{{settings_, engine_.keyspace(), engine_.status().write_log, engine_.shutdown(),
                      engine_.stats(), engine_.clients(), engine_.dispatcher()},
                     poller_,
                     io_threads_};
  Listeners listeners_{poller_, resolver_,
                       [this](Descriptor socket) { accept(plain_transport(std::move(socket))); }};
  Tls tls_;
  Listeners tls_listeners_{poller_, resolver_,
                           [this](Descriptor socket) { accept(tls_.accept(std::move(socket))); }};
  size_t dials_ = 0;
};

}  // namespace cowbell
