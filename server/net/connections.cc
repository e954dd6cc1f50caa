#include "server/net/connections.h"

#include <algorithm>

#include "common/kernel.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/stats.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// 0 means no limit. Without maxmemory no data is at stake, so `auto` sets none.
size_t client_budget(const Settings& settings) {
  constexpr int64_t kLeastAutomatic = int64_t{128} << 20;
  const int64_t maxmemory = settings.keyspace.maxmemory;
  const ClientBudget& budget = settings.network.maxmemory_clients;
  if (budget.kind == ClientBudget::Kind::kBytes) return budget.amount;
  if (budget.kind == ClientBudget::Kind::kPercent) return maxmemory / 100 * budget.amount;
  return maxmemory == 0 ? 0 : std::max(maxmemory / 4, kLeastAutomatic);
}

}  // namespace

Connections::Connections(const ConnectionParts& parts, Poller& poller)
    : parts_(parts), poller_(poller), largest_reply_(physical_memory_bytes() / 4) {}

Connections::~Connections() {
  for (const auto& [id, connection] : by_id_) parts_.clients.remove(connection->client());
}

void Connections::admit(std::unique_ptr<Transport> transport, LinkFacts facts) {
  if (by_id_.size() >= size_t(parts_.settings.network.maxclients)) {
    transport->write("-ERR max number of clients reached\r\n");
    ++parts_.stats.connections_rejected;
    return;
  }
  ++parts_.stats.connections_received;
  add(std::move(transport), std::move(facts), nullptr);
}

Client& Connections::add(std::unique_ptr<Transport> transport, LinkFacts facts, LinkPeer* peer) {
  auto connection =
      std::make_unique<Connection>(*this, std::move(transport), std::move(facts), peer);
  Client& client = connection->client();
  parts_.clients.add(client);
  by_id_.emplace(client.id, std::move(connection));
  return client;
}

Connections::Loan Connections::borrow() {
  if (workspaces_.empty()) return {new Workspace, {this}};
  Loan loan(workspaces_.back().release(), {this});
  workspaces_.pop_back();
  return loan;
}

void Connections::Return::operator()(Workspace* workspace) const {
  constexpr size_t kMostWordsKept = 16384;
  if (workspace->words.capacity() > kMostWordsKept)
    workspace->words = std::vector<std::string_view>();
  to->workspaces_.emplace_back(workspace);
}

void Connections::list(Connection& connection) {
  listed_.push_back(&connection);
  wants_turn_ = true;
}

// A command may flush, and so close, any connection that is in the list; hence one at a time.
void Connections::resume() {
  for (size_t left = listed_.size(); left > 0 && !listed_.empty(); --left) {
    Connection* connection = listed_.front();
    listed_.pop_front();
    connection->resume();
    listed_.push_back(connection);
  }
}

bool Connections::flush() {
  wants_turn_ = false;
  for (size_t left = listed_.size(); left > 0; --left) {
    Connection* connection = listed_.front();
    listed_.pop_front();
    const Connection::AfterFlush after = connection->flush();
    if (after == Connection::AfterFlush::kIdle) {
      connection->listed_ = false;
    } else if (after == Connection::AfterFlush::kClose) {
      parts_.clients.remove(connection->client());
      by_id_.erase(uint64_t{connection->client().id});
    } else {
      listed_.push_back(connection);
      wants_turn_ |= after == Connection::AfterFlush::kRunnable;
    }
  }
  return wants_turn_;
}

void Connections::keep_within_budget() {
  const size_t budget = client_budget(parts_.settings);
  while (budget != 0 && parts_.clients.buffer_bytes() > budget) {
    Connection* largest = nullptr;
    for (const auto& [id, connection] : by_id_) {
      if (connection->client().no_evict || connection->running_) continue;
      if (largest == nullptr || connection->counted_bytes() > largest->counted_bytes())
        largest = connection.get();
    }
    if (largest == nullptr || largest->counted_bytes() == 0) return;
    // Nobody chose the automatic budget, so it lets one client move a value of any size.
    const bool automatic =
        parts_.settings.network.maxmemory_clients.kind == ClientBudget::Kind::kAuto;
    if (automatic && parts_.clients.buffer_bytes() - largest->counted_bytes() <= budget) return;
    log::warning("Closing {}: clients are over maxmemory-clients, and it holds the most ({})",
                 largest->facts().address, human_bytes(largest->counted_bytes()));
    ++parts_.stats.evicted_clients;
    largest->drop();
  }
}

void Connections::inspect_some(int64_t hz) {
  constexpr size_t kLeastPerTick = 16;
  const size_t share = std::max(by_id_.size() / hz + 1, kLeastPerTick);
  auto next = by_id_.upper_bound(last_inspected_);
  for (size_t left = std::min(share, by_id_.size()); left > 0; --left, ++next) {
    if (next == by_id_.end()) next = by_id_.begin();
    last_inspected_ = next->first;
    next->second->inspect(parts_.keyspace.now_ms());
  }
  keep_within_budget();
}

}  // namespace cowbell
