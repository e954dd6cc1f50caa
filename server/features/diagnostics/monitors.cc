#include "server/features/diagnostics/monitors.h"

#include <fmt/core.h>

#include <utility>

#include "common/clock.h"
#include "server/config/config.h"
#include "server/core/call_stack.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/observers.h"
#include "server/core/push.h"
#include "server/core/status.h"
#include "server/features/diagnostics/redaction.h"

namespace cowbell {
namespace {

std::string monitored_origin(const Client& client) {
  if (client.link == nullptr) return "lua";
  const LinkFacts& facts = client.link->facts();
  return facts.is_unix ? "unix:" + facts.address.substr(0, facts.address.rfind(':'))
                       : facts.address;
}

}  // namespace

Monitors::Monitors(const Clock& clock, const Config& config, const LoadStatus& load_status,
                   const CallStack& calls, CommandObservers& observers, Hooks& hooks)
    : clock_(clock),
      config_(config),
      load_status_(load_status),
      calls_(calls),
      observers_(observers) {
  hooks.client_reset.add([this](Client& client) {
    if (!std::exchange(client.is_monitor, false)) return;
    std::erase(clients_, &client);
    observers_.set_observing(*this, !clients_.empty());
  });
}

void Monitors::add(Client& client) {
  client.is_monitor = true;
  clients_.push_back(&client);
  observers_.set_observing(*this, true);
}

void Monitors::after_command(const Client& client, const KnownCommand& command, Arguments words,
                             bool retried) {
  if (!command.has(kSkipMonitor) && !retried) show(client, command, words);
}

void Monitors::show(const Client& client, const KnownCommand& command, Arguments words) const {
  if (command.has(kAdmin) || load_status_.loading) return;
  const int64_t now_us = clock_.unix_us();
  std::string line = fmt::format("+{}.{:06} [{} {}]", now_us / 1'000'000, now_us % 1'000'000,
                                 client.database, monitored_origin(client));
  for (const std::string_view word : redacted(config_, command, words)) line += " " + quote(word);
  line += "\r\n";
  for (Client* monitor : clients_) send_push(calls_, *monitor, line);
}

}  // namespace cowbell
