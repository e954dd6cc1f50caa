#include "server/core/blocking.h"

#include "server/core/client.h"
#include "server/core/hooks.h"
#include "server/core/stats.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Blocking::Blocking(Keyspace& keyspace, ServerStats& stats, Hooks& hooks)
    : keyspace_(keyspace), stats_(stats) {
  hooks.client_gone.add([this](Client& client) { release(client); });
}

void Blocking::wait(Client& client, int64_t deadline_ms,
                    std::function<void(Client&)> reply_at_deadline,
                    std::function<void()> on_release) {
  client.waiting = Client::Waiting::kBlocked;
  waiters_[&client] = {deadline_ms, std::move(reply_at_deadline), std::move(on_release)};
  if (deadline_ms != 0) deadlines_.emplace(deadline_ms, &client);
}

void Blocking::wait_for_keys(Client& client, const KnownCommand& command, Arguments words,
                             Arguments keys, Type type, int64_t deadline_ms) {
  if (is_retrying(client)) {
    blocked_again_ = true;
    return;
  }
  wait(client, deadline_ms, [](Client& timed_out) { timed_out.reply.null_array(); });
  Waiter& waiter = waiters_[&client];
  waiter.command = &command;
  waiter.words = OwnedWords(words);
  waiter.type = type;
  for (const std::string_view key : keys) {
    const auto queue = queues_.try_emplace(KeyName(client.database, key)).first;
    std::list<Client*>& clients = queue->second.clients;
    if (!clients.empty() && clients.back() == &client) continue;
    waiter.places.emplace_back(queue, clients.insert(clients.end(), &client));
  }
}

void Blocking::release(Client& client) {
  const auto node = waiters_.extract(&client);
  if (node.empty()) return;
  deadlines_.erase({node.mapped().deadline_ms, &client});
  for (const auto& [queue, place] : node.mapped().places) {
    queue->second.clients.erase(place);
    if (queue->second.clients.empty()) queues_.erase(queue);
  }
  if (node.mapped().on_release) node.mapped().on_release();
  client.active_unix_ms = keyspace_.now_ms();
  client.waiting = Client::Waiting::kNo;
  client.wake();
}

bool Blocking::interrupt(Client& client, std::string_view error) {
  const auto found = waiters_.find(&client);
  if (found == waiters_.end()) return false;
  if (client.replies != Client::Replies::kOn) {
    if (client.replies == Client::Replies::kSkipThis) client.replies = Client::Replies::kOn;
  } else if (error.empty()) {
    found->second.reply_at_deadline(client);
  } else {
    client.reply.error(error);
    stats_.count_error(error);
  }
  release(client);
  return true;
}

void Blocking::interrupt_all(std::string_view error) {
  while (!waiters_.empty()) {
    Client& client = *waiters_.begin()->first;
    interrupt(client, error);
    client.close(Client::Closing::kAfterReply);
  }
}

void Blocking::time_out(int64_t now_ms) {
  while (!deadlines_.empty() && deadlines_.begin()->first < now_ms)
    interrupt(*deadlines_.begin()->second);
}

std::optional<int64_t> Blocking::next_deadline_ms() const {
  if (deadlines_.empty()) return std::nullopt;
  return deadlines_.begin()->first;
}

void Blocking::mark_ready(Queues::iterator queue) {
  if (queue != queues_.end() && !std::exchange(queue->second.ready, true))
    ready_.push_back(queue->first);
}

void Blocking::signal_all(int database) {
  for (auto queue = queues_.lower_bound(KeyView(database, ""));
       queue != queues_.end() && queue->first.first == database; ++queue) {
    mark_ready(queue);
  }
}

void Blocking::serve_ready(Retry retry) {
  while (!ready_.empty()) {
    const KeyName key = std::move(ready_.front());
    ready_.pop_front();
    serve(key, retry);
  }
}

void Blocking::serve(const KeyName& key, Retry retry) {
  const auto queue = queues_.find(key);
  if (queue == queues_.end()) return;
  queue->second.ready = false;
  Database& database = keyspace_.database(key.first);
  const bool had_value = database.peek(key.second) != nullptr;

  // The queue goes with its last client, so step by count and not against end().
  auto next = queue->second.clients.begin();
  for (size_t left = queue->second.clients.size(); left > 0; --left) {
    Client& client = **next++;
    const Waiter& waiter = waiters_.at(&client);
    const Entry* entry = database.peek(key.second);
    if (entry == nullptr && had_value) break;
    const bool has_type = entry != nullptr && entry->type() == waiter.type;
    // A closing client is passed over, or the element popped for it would be lost.
    if (client.closing != Client::Closing::kNo || (!has_type && waiter.type != Type::kStream))
      continue;

    retrying_ = &client;
    ready_key_ = key.second;
    blocked_again_ = false;
    retry(client, *waiter.command, waiter.words.words());
    retrying_ = nullptr;
    if (!blocked_again_) release(client);
  }
}

}  // namespace cowbell
