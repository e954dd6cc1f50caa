#include "server/net/service_manager.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "common/clock.h"

namespace cowbell {

ServiceManager::ServiceManager(const Clock& clock) : clock_(clock) {
  if (std::getenv("NOTIFY_SOCKET") != nullptr) sender_ = start_worker_thread("notify");
  uint64_t watchdog_us = 0;
  if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
    interval_us_ = std::min(interval_us_, static_cast<int64_t>(watchdog_us / 4));
  }
}

void ServiceManager::loading() { send("STATUS=Loading data"); }

void ServiceManager::ready() {
  is_serving_ = was_ready_ = true;
  send("READY=1\nSTATUS=Ready to accept connections");
}

void ServiceManager::saving() {
  is_serving_ = false;
  next_us_ = 0;
  send("STATUS=Saving before the stop");
  alive();
}

void ServiceManager::not_stopping(std::string_view reason) {
  is_serving_ = was_ready_;
  std::string message = "STATUS=Not stopping: " + std::string(reason);
  // The reason may hold a path, and a line break would start another field.
  std::replace(message.begin(), message.end(), '\n', ' ');
  send(std::move(message));
}

void ServiceManager::stopping() {
  if (!is_supervised()) return;
  send("STOPPING=1\nSTATUS=Stopping");
  const auto sent = std::make_shared<std::promise<void>>();
  const std::future<void> done = sent->get_future();
  sender_->post([sent] { sent->set_value(); });
  done.wait_for(std::chrono::seconds(5));
}

void ServiceManager::alive() {
  constexpr int kMostUnsent = 16;
  if (!is_supervised()) return;
  const int64_t now_us = clock_.monotonic_us();
  if (now_us < next_us_ || unsent_ >= kMostUnsent) return;
  next_us_ = now_us + interval_us_;
  send(is_serving_ && !is_awaited_ ? "WATCHDOG=1" : "WATCHDOG=1\nEXTEND_TIMEOUT_USEC=90000000");
}

void ServiceManager::send(std::string message) {
  if (!is_supervised()) return;
  ++unsent_;
  sender_->post([this, message = std::move(message)] {
    sd_notify(0, message.c_str());
    --unsent_;
  });
}

}  // namespace cowbell
