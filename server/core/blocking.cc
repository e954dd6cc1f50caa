#include "server/core/blocking.h"

#include <algorithm>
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
                             Arguments keys, Type type, int64_t deadline_ms,
                             std::optional<std::string_view> rivalry) {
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
    std::list<Place>& places = queue->second.places;
    if (!places.empty() && places.back().client == &client) continue;
    Place place{&client};
    if (rivalry) {
      place.rivals = queue->second.rivalries.try_emplace(std::string(*rivalry)).first;
      ++(*place.rivals)->second.count;
    }
    waiter.places.emplace_back(queue, places.insert(places.end(), place));
  }
}

void Blocking::release(Client& client) {
  const auto node = waiters_.extract(&client);
  if (node.empty()) return;
  deadlines_.erase({node.mapped().deadline_ms, &client});
  for (const auto& [queue, place] : node.mapped().places) {
    if (place->rivals && --(*place->rivals)->second.count == 0)
      queue->second.rivalries.erase(*place->rivals);
    queue->second.places.erase(place);
    if (!queue->second.places.empty()) continue;
    if (queue->second.alarm_ms != 0) alarms_.erase({queue->second.alarm_ms, queue->first});
    queues_.erase(queue);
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
  while (!alarms_.empty() && alarms_.begin()->first <= now_ms) {
    const auto queue = queues_.find(alarms_.extract(alarms_.begin()).value().second);
    queue->second.alarm_ms = 0;
    mark_ready(queue);
  }
}

std::optional<int64_t> Blocking::next_deadline_ms() const {
  if (has_ready()) return keyspace_.now_ms();
  if (deadlines_.empty() && alarms_.empty()) return std::nullopt;
  return std::min(deadlines_.empty() ? INT64_MAX : deadlines_.begin()->first,
                  alarms_.empty() ? INT64_MAX : alarms_.begin()->first);
}

void Blocking::signal_at(int database, std::string_view key, int64_t unix_ms) {
  const auto queue = queues_.find(KeyView(database, key));
  if (queue == queues_.end()) return;
  int64_t& alarm_ms = queue->second.alarm_ms;
  if (alarm_ms != 0 && alarm_ms <= unix_ms) return;
  alarms_.erase({alarm_ms, queue->first});
  alarms_.emplace(alarm_ms = unix_ms, queue->first);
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

  // The queue goes with its last client, so step by count and not against end(). `left` leaves out
  // the rivals of a client that has found nothing.
  ++round_;
  auto next = queue->second.places.begin();
  for (size_t left = queue->second.places.size(); left > 0;) {
    const Place place = *next++;
    Rivals* rivals = place.rivals ? &(*place.rivals)->second : nullptr;
    if (rivals != nullptr && rivals->failed_in_round == round_) continue;
    --left;
    Client& client = *place.client;
    const Waiter& waiter = waiters_.at(&client);
    const Entry* entry = database.peek(key.second);
    if (entry == nullptr && had_value) break;
    const bool has_type = entry != nullptr && entry->type() == waiter.type;
    // An element that was popped for a closing client would be lost.
    if (client.closing != Client::Closing::kNo) {
      release(client);
      continue;
    }
    if (!has_type && waiter.type != Type::kStream) continue;
    retrying_ = &client;
    ready_key_ = key.second;
    blocked_again_ = false;
    retry(client, *waiter.command, waiter.words.words());
    retrying_ = nullptr;
    if (!blocked_again_) {
      release(client);
    } else if (rivals != nullptr) {
      rivals->failed_in_round = round_;
      left -= rivals->count - 1;
    }
  }
}

}  // namespace cowbell
