#include "server/core/clients.h"

#include <utility>

#include "common/clock.h"
#include "server/core/hooks.h"

namespace cowbell {

void Clients::add(Client& client) {
  client.id = ++last_id_;
  client.connected_unix_ms = client.active_unix_ms = clock_.unix_ms();
  by_id_.emplace(client.id, &client);
  hooks_.client_connected(client);
}

void Clients::remove(Client& client) {
  hooks_.client_reset(client);
  hooks_.client_gone(client);
  if (client.waiting == Client::Waiting::kPostponed) std::erase(postponed_, &client);
  by_id_.erase(client.id);
}

Client* Clients::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second : nullptr;
}

void Clients::postpone(Client& client) {
  client.waiting = Client::Waiting::kPostponed;
  postponed_.push_back(&client);
}

void Clients::resume_postponed() {
  for (Client* client : std::exchange(postponed_, {})) {
    client->waiting = Client::Waiting::kNo;
    client->wake();
  }
}

}  // namespace cowbell
