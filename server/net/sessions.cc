#include "server/net/sessions.h"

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

Sessions::Sessions(const SessionParts& parts, Poller& poller, IoThreads& io_threads)
    : parts_(parts),
      poller_(poller),
      io_threads_(io_threads),
      runner_(parts.settings.network, parts.shutdown, parts.stats, parts.dispatcher),
      largest_reply_(physical_memory_bytes() / 4) {}

Sessions::~Sessions() {
  for (const auto& [id, session] : by_id_) parts_.clients.remove(session->client());
}

void Sessions::admit(std::unique_ptr<Transport> transport, LinkFacts facts) {
  if (by_id_.size() >= size_t(parts_.settings.network.maxclients)) {
    transport->write("-ERR max number of clients reached\r\n");
    ++parts_.stats.connections_rejected;
    return;
  }
  ++parts_.stats.connections_received;
  add(std::move(transport), std::move(facts), nullptr);
}

Client& Sessions::add(std::unique_ptr<Transport> transport, LinkFacts facts, LinkPeer* peer) {
  const size_t descriptor = transport->descriptor();
  auto connection = std::make_unique<Connection>(std::move(transport));
  auto session = std::make_unique<Session>(*this, std::move(facts), peer);
  Client& client = session->client();
  parts_.clients.add(client);
  // The link to a primary stays here, where not reading from it slows the primary down.
  if (IoThreadHandle* thread = peer == nullptr ? io_threads_.choose() : nullptr) {
    session->connect_on(*thread, std::move(connection));
  } else {
    session->connect_here(std::move(connection));
  }
  if (by_descriptor_.size() <= descriptor) by_descriptor_.resize(descriptor + 1);
  by_descriptor_[descriptor] = session.get();
  by_id_.emplace(client.id, std::move(session));
  return client;
}

void Sessions::remove(Session& session) {
  parts_.clients.remove(session.client());
  by_descriptor_[session.facts().descriptor] = nullptr;
  by_id_.erase(uint64_t{session.client().id});
}

Session* Sessions::find(const IoReport& report) const {
  Session* session = by_descriptor_[report.descriptor];
  return session != nullptr && session->client().id == report.client_id ? session : nullptr;
}

void Sessions::collect() {
  io_threads_.collect([this](InputBatch& batch, IoReport& report) {
    if (Session* session = find(report)) {
      session->on_report(batch, report);
    } else {
      report.connection.reset();
    }
  });
}

Sessions::Loan Sessions::borrow() {
  if (workspaces_.empty()) return {new Workspace, {this}};
  Loan loan(workspaces_.back().release(), {this});
  workspaces_.pop_back();
  return loan;
}

void Sessions::Return::operator()(Workspace* workspace) const {
  constexpr size_t kMostWordsKept = 16384;
  if (workspace->words.capacity() > kMostWordsKept)
    workspace->words = std::vector<std::string_view>();
  to->workspaces_.emplace_back(workspace);
}

void Sessions::list(Session& session) {
  listed_.push_back(&session);
  wants_turn_ = true;
}

// A command may flush, and so close, any session that is in the list; hence one at a time.
void Sessions::resume() {
  for (size_t left = listed_.size(); left > 0 && !listed_.empty(); --left) {
    Session* session = listed_.front();
    listed_.pop_front();
    session->resume();
    listed_.push_back(session);
  }
}

bool Sessions::flush() {
  wants_turn_ = false;
  for (size_t left = listed_.size(); left > 0; --left) {
    Session* session = listed_.front();
    listed_.pop_front();
    const Session::AfterFlush after = session->flush();
    if (after == Session::AfterFlush::kIdle) {
      session->listed_ = false;
    } else if (after == Session::AfterFlush::kClose) {
      remove(*session);
    } else {
      listed_.push_back(session);
      wants_turn_ |= after == Session::AfterFlush::kRunnable;
    }
  }
  io_threads_.post();
  return wants_turn_;
}

void Sessions::keep_within_budget() {
  const size_t budget = client_budget(parts_.settings);
  while (budget != 0 && parts_.clients.buffer_bytes() > budget) {
    Session* largest = nullptr;
    for (const auto& [id, session] : by_id_) {
      if (session->client().no_evict || session->running_) continue;
      if (largest == nullptr || session->counted_bytes() > largest->counted_bytes())
        largest = session.get();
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

void Sessions::inspect_some(int64_t hz) {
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
