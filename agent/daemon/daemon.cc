#include "agent/daemon/daemon.h"

#include <malloc.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <filesystem>

#include "agent/daemon/fleet.h"
#include "agent/daemon/http_server.h"
#include "agent/daemon/record_folders.h"
#include "agent/daemon/routes.h"
#include "agent/model/findings.h"
#include "agent/tuner/tuner.h"
#include "common/log.h"
#include "common/version.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kUpdatePeriodUs = 1'000'000;
constexpr int64_t kUpdatesPerTidying = 10;

// Returns the signals that the main thread is to wait for.
sigset_t prepare_process() {
  // Blocked before any thread starts, so that only this one takes them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // An arena for each thread would keep the memory of its largest answer.
  mallopt(M_ARENA_MAX, 2);
  // Each target takes several descriptors, and each client of the HTTP process one.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = std::min<rlim_t>(descriptors.rlim_max, 16 * kMostTargets);
  setrlimit(RLIMIT_NOFILE, &descriptors);
  return signals;
}

void log_host_findings(const Exposition& exposition) {
  for (const Finding& finding :
       examine_host(Host::read(exposition.root), exposition.probe_statuses())) {
    if (finding.severity >= Severity::kWarning) log::warning("{}", finding.evidence);
  }
}

Result<WebConfig> web_config_of(const Settings& settings) {
  Result<WebConfig> config = WebConfig::load(settings.web_config_file);
  if (config) config->allowed_hosts = settings.allowed_hosts;
  return config;
}

// Everything is read and checked before anything changes.
Status reload(const LoadSettings& load, const Settings& at_start, Fleet& fleet,
              HttpServer& server) {
  Result<Settings> settings = load();
  COWBELL_TRY(settings);
  const Result<WebConfig> web = web_config_of(*settings);
  COWBELL_TRY(web);
  COWBELL_TRY(fleet.configure(std::move(settings->targets)));
  server.configure(*web);
  for (const OptionSpec& spec : option_specs()) {
    if (!spec.reloads && settings->texts.at(spec.name) != at_start.texts.at(spec.name)) {
      log::warning("the new {} takes effect only after a restart", spec.name);
    }
  }
  return {};
}

// Calls `update` once a second and after each SIGHUP, until another signal comes.
void loop_until_stopped(const sigset_t& signals, const Clock& clock,
                        const std::function<bool()>& healthy,
                        const std::function<void(bool hung_up)>& update) {
  uint64_t watchdog_us = 0;
  sd_watchdog_enabled(0, &watchdog_us);
  const int64_t period_us =
      watchdog_us > 0 ? std::min<int64_t>(kUpdatePeriodUs, watchdog_us / 3) : kUpdatePeriodUs;
  const timespec period{period_us / 1'000'000, period_us % 1'000'000 * 1000};
  for (int64_t fed_us = clock.monotonic_us();;) {
    const int signal = sigtimedwait(&signals, nullptr, &period);
    if (signal == SIGTERM || signal == SIGINT) return;
    update(signal == SIGHUP);
    if (watchdog_us > 0 && uint64_t(clock.monotonic_us() - fed_us) >= watchdog_us / 4 &&
        healthy()) {
      sd_notify(0, "WATCHDOG=1");
      fed_us = clock.monotonic_us();
    }
  }
}

}  // namespace

Status check_configuration(const LoadSettings& load) {
  COWBELL_TRY(load().and_then(web_config_of));
  return {};
}

Status run_daemon(const LoadSettings& load) {
  const sigset_t signals = prepare_process();
  const Result<Settings> loaded = load();
  COWBELL_TRY(loaded);
  const Settings& settings = *loaded;
  const Result<WebConfig> web = web_config_of(settings);
  COWBELL_TRY(web);
  const SystemClock clock;
  const Result<std::unique_ptr<RecordFolders>> claimed = RecordFolders::claim(settings.state_dir);
  COWBELL_TRY(claimed);
  RecordFolders& records = **claimed;

  const std::unique_ptr<Probes> probes = load_probes(
      {.tier = settings.probes,
       .max_targets = kMostTargets,
       .stall_ns =
           static_cast<uint64_t>(StallThresholds::from(settings.watch.stall_threshold_ms).turn_us) *
           1000});
  // Loading reads the kernel's BTF, which is not needed again.
  malloc_trim(0);
  const std::filesystem::path programs =
      std::filesystem::read_symlink("/proc/self/exe").parent_path();
  FlightRecorder recorder(clock, programs / "cowbell-profile");
  Fleet fleet(settings.watch.root, clock,
              [&](const TargetSpec& spec) -> Result<std::unique_ptr<TargetWatcher>> {
                Result<RecordStore> store = records.open(spec);
                COWBELL_TRY(store);
                Result<TimelineWatch> timeline = records.open_timeline(spec);
                COWBELL_TRY(timeline);
                return std::make_unique<TargetWatcher>(spec, settings.watch, clock, probes.get(),
                                                       recorder, std::move(*store),
                                                       std::move(*timeline));
              });
  Exposition exposition{
      .clock = &clock,
      .root = settings.watch.root,
      .started_unix_ms = clock.unix_ms(),
      .listen = settings.listen,
      .tool = programs / "cowbell",
      .keeps_history = !settings.state_dir.empty(),
      .probes = probes.get(),
      .targets = [&] { return fleet.targets(); },
      .target_to_scrape = [&](const std::string& name) { return fleet.target_to_scrape(name); },
      .servers_left_out = [&] { return fleet.left_out(); },
      .healthy = [&] { return fleet.healthy(); }};
  log_host_findings(exposition);
  COWBELL_TRY(fleet.configure(settings.targets));
  fleet.update();
  // A first scrape that called a healthy server down would raise an alert.
  fleet.await_first_looks();

  const Tuner tuner(settings.tuner, exposition.targets, clock);
  std::atomic<bool> reloaded = true;
  exposition.extra_metrics.emplace_back([&](MetricSink& sink) {
    sink.counter("cowbell_store_write_errors_total", "Records that could not be written.", {},
                 records.write_errors());
    sink.gauge("cowbell_config_last_reload_successful", "Whether the last SIGHUP was obeyed.", {},
               reloaded.load());
    sink.counter("cowbell_stalls_unnamed_total", "Stalls whose stacks could not be named.", {},
                 recorder.unnamed_stalls());
    tuner.collect(sink);
  });
  exposition.extra_api["/api/v1/tune"] = [&] { return tuner.json(); };
  const auto server = HttpServer::start(settings.listen, *web, [&](const HttpRequest& request) {
    return answer_request(exposition, request);
  });
  COWBELL_TRY(server);
  log::notice("cowbell-agent {} serves {}://{}/", version(), web->uses_tls() ? "https" : "http",
              (*server)->address());
  sd_notify(0, "READY=1");

  int64_t updates = 0;
  loop_until_stopped(signals, clock, exposition.healthy, [&](bool hung_up) {
    const Status done = hung_up ? reload(load, settings, fleet, **server) : Status();
    fleet.update();
    if (hung_up) reloaded = done.has_value();
    if (hung_up && done) log::notice("the configuration was reloaded");
    if (!done) log::warning("the old configuration stays in force: {}", done.error().message);
    (*server)->revive();
    if (++updates % kUpdatesPerTidying != 0) return;
    records.prune(fleet.targets());
    malloc_trim(0);
  });
  sd_notify(0, "STOPPING=1");
  return {};
}

}  // namespace cowbell::agent
