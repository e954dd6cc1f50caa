#include "agent/daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "agent/daemon/http_server.h"
#include "agent/model/findings.h"
#include "agent/sources/stream.h"
#include "agent/tuner/tuner.h"
#include "common/log.h"
#include "common/version.h"

namespace cowbell::agent {
namespace {

// Longer than any one step of a watcher, a slow name look-up included.
constexpr int64_t kStuckWatcherUs = 120'000'000;
constexpr int kFirstLookMs = 1500;

using Watchers = std::vector<std::unique_ptr<TargetWatcher>>;

// Makes the folder, and holds it against a second agent.
Result<Descriptor> claim_records_folder(const std::string& path) {
  if (path.empty()) return Descriptor();
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return fail_errno("cannot create " + path, error.value());
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || access(path.c_str(), W_OK) != 0)
    return fail_errno("cannot write to " + path, errno);
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0) return fail("another agent is using " + path);
  return folder;
}

void log_host_findings(const Exposition& exposition) {
  for (const Finding& finding :
       examine_host(Host::read(exposition.root), exposition.probe_statuses())) {
    if (finding.severity >= Severity::kWarning) log::warning("{}", finding.evidence);
  }
}

void await_signal(const sigset_t& signals, const Exposition& exposition) {
  uint64_t watchdog_us = 0;
  sd_watchdog_enabled(0, &watchdog_us);
  const int64_t period_us = watchdog_us > 0 ? static_cast<int64_t>(watchdog_us / 3) : 60'000'000;
  const timespec period{period_us / 1'000'000, period_us % 1'000'000 * 1000};
  while (sigtimedwait(&signals, nullptr, &period) < 0) {
    if (watchdog_us > 0 && exposition.healthy()) sd_notify(0, "WATCHDOG=1");
  }
}

}  // namespace

Status run_daemon(const Settings& settings) {
  // Blocked before any thread starts, so that only this one takes them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  // An arena for each thread would keep the memory of its largest answer.
  mallopt(M_ARENA_MAX, 2);

  const SystemClock clock;
  StoreFolder folder{.path = settings.state_dir.empty() ? "" : settings.state_dir + "/records"};
  const Result<Descriptor> claim = claim_records_folder(folder.path);
  COWBELL_TRY(claim);
  const std::unique_ptr<Worker> writer = start_worker_thread("records");
  folder.worker = writer.get();
  std::vector<RecordStore> stores;
  for (const Endpoint& endpoint : settings.targets) {
    Result<RecordStore> store = RecordStore::open(folder, endpoint.name());
    COWBELL_TRY(store);
    stores.push_back(std::move(*store));
  }

  const std::unique_ptr<Probes> probes = load_probes(
      {.tier = settings.probes, .max_targets = static_cast<uint32_t>(settings.targets.size())});
  // Loading reads the kernel's BTF, which is not needed again.
  malloc_trim(0);
  EventRouter router(*probes);
  Watchers watchers;
  Exposition exposition{.clock = &clock,
                        .root = settings.watch.root,
                        .started_unix_ms = clock.unix_ms(),
                        .probes = probes.get()};
  log_host_findings(exposition);
  for (size_t i = 0; i < stores.size(); ++i) {
    watchers.push_back(std::make_unique<TargetWatcher>(settings.targets[i], settings.watch, clock,
                                                       &router, std::move(stores[i])));
    exposition.targets.push_back(watchers.back().get());
  }
  exposition.healthy = [&] {
    return std::all_of(watchers.begin(), watchers.end(), [&](const auto& watcher) {
      return clock.monotonic_us() - watcher->alive_at_us() < kStuckWatcherUs;
    });
  };
  exposition.extra_metrics.emplace_back([&](MetricSink& sink) {
    sink.counter("cowbell_store_write_errors_total", "Records that could not be written.", {},
                 folder.write_errors.load());
  });

  // A first scrape that called a healthy server down would raise an alert.
  const Deadline first_look(kFirstLookMs);
  for (const auto& watcher : watchers) watcher->await_first_look(first_look.remaining_ms());
  const Tuner tuner(settings.tuner, exposition.targets, clock);
  exposition.extra_metrics.emplace_back([&](MetricSink& sink) { tuner.collect(sink); });
  exposition.extra_api["/api/v1/tune"] = [&] { return tuner.json(); };
  const Result<HttpServer> server = HttpServer::start(settings.listen, exposition);
  COWBELL_TRY(server);
  log::notice("cowbell-agent {} serves http://{}/", version(), server->address());
  sd_notify(0, "READY=1");

  await_signal(signals, exposition);
  sd_notify(0, "STOPPING=1");
  for (const auto& watcher : watchers) watcher->request_stop();
  return {};
}

}  // namespace cowbell::agent
