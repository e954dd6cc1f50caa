#include "server/app/stop_signals.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/admin_settings.h"
#include "server/core/shutdown.h"
#include "server/net/poller.h"
#include "server/net/service_manager.h"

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

StopSignals::StopSignals(const Clock& clock, const ProcessSettings& settings, Poller& poller,
                         ServiceManager& service_manager)
    : clock_(clock),
      settings_(settings),
      service_manager_(service_manager),
      signals_(take_over_signals()) {
  poller.add_readable(signals_.get(), [this] { read_signals(); });
}

void StopSignals::read_signals() {
  signalfd_siginfo signal{};
  while (read(signals_.get(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo != SIGCHLD) pending_signal_ = static_cast<int>(signal.ssi_signo);
    if (signal.ssi_signo == SIGTERM && service_manager_.is_supervised()) {
      must_stop_ = true;
      service_manager_.extend_until_exit();
    }
  }
}

void StopSignals::act(Shutdown& shutdown) {
  const bool retries = retry_at_ms_ && clock_.monotonic_ms() >= *retry_at_ms_;
  if (pending_signal_ == 0 && !retries) return;
  retry_at_ms_.reset();
  const bool terminated = std::exchange(pending_signal_, 0) != SIGINT;
  const uint32_t flags = terminated ? settings_.shutdown_on_sigterm : settings_.shutdown_on_sigint;
  ShutdownRequest request{.now = (flags & kShutdownNow) != 0,
                          .force = (flags & kShutdownForce) != 0};
  if ((flags & (kShutdownSave | kShutdownNoSave)) != 0) request.save = (flags & kShutdownSave) != 0;
  log::notice("Stopping on {}", terminated ? "SIGTERM" : "SIGINT");
  shutdown.begin(request, nullptr);
}

void StopSignals::on_attempt() { attempt_began_ms_ = clock_.monotonic_ms(); }

void StopSignals::on_failure() {
  constexpr int64_t kLongestBackOffMs = 30'000;
  if (!must_stop_) return;
  // Nobody is served during an attempt, so attempts get at most a fifth of the time.
  const int64_t now_ms = clock_.monotonic_ms();
  const int64_t pause_ms = std::max(back_off_ms_, 4 * (now_ms - attempt_began_ms_));
  back_off_ms_ = std::min(2 * back_off_ms_, kLongestBackOffMs);
  retry_at_ms_ = now_ms + pause_ms;
  log::notice("Will try to stop again in {} s", pause_ms / 1000);
}

}  // namespace cowbell
