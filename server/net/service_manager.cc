#include "server/net/service_manager.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cstdlib>

#include "common/clock.h"

namespace cowbell {

ServiceManager::ServiceManager(const Clock& clock)
    : clock_(clock), supervised_(std::getenv("NOTIFY_SOCKET") != nullptr) {
  uint64_t watchdog_us = 0;
  if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
    interval_us_ = std::min(interval_us_, static_cast<int64_t>(watchdog_us / 4));
  }
}

void ServiceManager::loading() { sd_notify(0, "STATUS=Loading data"); }

void ServiceManager::ready() {
  settled_ = true;
  sd_notify(0, "READY=1\nSTATUS=Ready to accept connections");
}

void ServiceManager::stopping() {
  settled_ = false;
  sd_notify(0, "STOPPING=1\nSTATUS=Stopping");
}

void ServiceManager::alive() {
  if (!supervised_) return;
  const int64_t now_us = clock_.monotonic_us();
  if (now_us < next_us_) return;
  next_us_ = now_us + interval_us_;
  sd_notify(0, settled_ ? "WATCHDOG=1" : "WATCHDOG=1\nEXTEND_TIMEOUT_USEC=90000000");
}

}  // namespace cowbell
