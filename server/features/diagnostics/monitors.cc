#include "server/features/diagnostics/monitors.h"

#include <fmt/core.h>

#include <utility>

#include "common/clock.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/push.h"
#include "server/core/server_state.h"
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

Monitors::Monitors(Services& services) : services_(services) {
  services.hooks.client_reset.add([this](Client& client) {
    if (!std::exchange(client.is_monitor, false)) return;
    std::erase(clients_, &client);
    --services_.state.command_observers;
  });
}

void Monitors::add(Client& client) {
  client.is_monitor = true;
  clients_.push_back(&client);
  ++services_.state.command_observers;
}

void Monitors::show(const Client& client, const KnownCommand& command, Arguments words) const {
  if (clients_.empty() || command.has(kAdmin) || services_.state.loading) return;
  const int64_t now_us = services_.clock.unix_us();
  std::string line = fmt::format("+{}.{:06} [{} {}]", now_us / 1'000'000, now_us % 1'000'000,
                                 client.database, monitored_origin(client));
  for (const std::string_view word : redacted(services_.config, command, words))
    line += " " + quote(word);
  line += "\r\n";
  for (Client* monitor : clients_) send_push(services_, *monitor, line);
}

}  // namespace cowbell
