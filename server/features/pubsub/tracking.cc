#include "server/features/pubsub/tracking.h"

#include <utility>
#include <vector>

#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/observers.h"
#include "server/core/push.h"

namespace cowbell {

Tracking::Tracking(const CommandSettings& settings, const CallStack& calls,
                   CommandObservers& observers, const Clients& clients, ChangeFeed& changes,
                   Hooks& hooks, Info& info)
    : settings_(settings),
      calls_(calls),
      observers_(observers),
      clients_(clients),
      changes_(changes) {
  hooks.client_reset.add([this](Client& client) { disable(client); });
  info.add(InfoSection::kClients,
           [this](InfoText& text) { text.field("tracking_clients", by_client_.size()); });
  info.add(InfoSection::kStats, [this](InfoText& text) {
    text.field("tracking_total_keys", table_.keys());
    text.field("tracking_total_items", table_.items());
    text.field("tracking_total_prefixes", prefixes_.size());
  });
}

TrackingOptions* Tracking::options_of(const Client& client) {
  const auto found = by_client_.find(client.id);
  return found != by_client_.end() ? &found->second : nullptr;
}

void Tracking::enable(Client& client, TrackingOptions options) {
  if (options.broadcast && options.prefixes.empty()) options.prefixes.emplace();
  for (const std::string& prefix : options.prefixes) prefixes_[prefix].clients.insert(client.id);
  const auto known = by_client_.try_emplace(client.id).first;
  options.prefixes.merge(known->second.prefixes);
  known->second = std::move(options);
  observers_.set_observing(*this, true);
  changes_.set_listening(*this, true);
}

void Tracking::disable(Client& client) {
  const auto node = by_client_.extract(client.id);
  if (node.empty()) return;
  observers_.set_observing(*this, !by_client_.empty());
  for (const std::string& name : node.mapped().prefixes) {
    const auto prefix = prefixes_.find(name);
    prefix->second.clients.erase(client.id);
    if (prefix->second.clients.empty()) prefixes_.erase(prefix);
  }
  if (by_client_.empty()) table_.clear();
  changes_.set_listening(*this, !by_client_.empty());
}

void Tracking::after_command(const Client& /*client*/, const KnownCommand& command, Arguments words,
                             bool /*retried*/) {
  // A script's reads count for the client that called it.
  if (calls_.client != nullptr) remember_reads(*calls_.client, command, words);
}

bool Tracking::after_reply(const Client& client, std::string_view command) {
  TrackingOptions* options = options_of(client);
  if (options == nullptr) return false;
  if (!client.in_multi && !command.starts_with("client|")) options->caching_given = false;
  return options->caching_given;
}

void Tracking::remember_reads(const Client& client, const KnownCommand& command, Arguments words) {
  if (!command.has(kReadOnly) || (command.categories & kAclScripting) != 0) return;
  const TrackingOptions* options = options_of(client);
  if (options == nullptr || options->broadcast) return;
  if (options->caching_given ? options->opt_out : options->opt_in) return;
  command.for_each_key(
      words, [&](std::string_view key, uint16_t /*flags*/) { table_.add(key, client.id); });
  keep_within_limit();
}

void Tracking::keep_within_limit() {
  constexpr int kMostAtOnce = 2000;
  const auto limit = size_t(settings_.tracking_table_max_keys);
  for (int i = 0; limit != 0 && i < kMostAtOnce && table_.keys() > limit; ++i) {
    table_.take_any([this](std::string_view key, std::span<const uint64_t> readers) {
      invalidate(key, readers, 0);
    });
  }
}

void Tracking::on_key_event(int /*database*/, std::string_view key, KeyEvent kind,
                            std::string_view /*event*/, Client* by) {
  if (!is_change(kind)) return;
  const Client* caller = by != nullptr ? calls_.client : nullptr;
  const uint64_t changed_by = caller != nullptr ? caller->id : 0;
  table_.take(key, [&](std::string_view /*key*/, std::span<const uint64_t> readers) {
    invalidate(key, readers, changed_by);
  });
  note_for_broadcast(key, changed_by);
}

void Tracking::invalidate(std::string_view key, std::span<const uint64_t> readers,
                          uint64_t changed_by) {
  for (const uint64_t id : readers) {
    const auto options = by_client_.find(id);
    if (options == by_client_.end() || options->second.broadcast) continue;
    if (!options->second.no_loop || id != changed_by) send(id, {&key, 1});
  }
}

void Tracking::note_for_broadcast(std::string_view key, uint64_t changed_by) {
  for (auto& [name, prefix] : prefixes_) {
    if (!key.starts_with(name)) continue;
    uint64_t& changer = prefix.changed.try_emplace(std::string(key), changed_by).first->second;
    if (changer != changed_by) changer = 0;
    broadcast_due_ = true;
  }
}

void Tracking::broadcast() {
  broadcast_due_ = false;
  for (auto& [name, prefix] : prefixes_) {
    if (prefix.changed.empty()) continue;
    for (const uint64_t id : prefix.clients) {
      const bool no_loop = by_client_.at(id).no_loop;
      std::vector<std::string_view> keys;
      for (const auto& [key, changed_by] : prefix.changed) {
        if (!no_loop || changed_by != id) keys.push_back(key);
      }
      if (!keys.empty()) send(id, keys);
    }
    prefix.changed.clear();
  }
}

void Tracking::on_flush() {
  for (const auto& [id, options] : by_client_) send(id, {});
  table_.clear();
}

void Tracking::send(uint64_t id, Arguments keys) {
  TrackingOptions& options = by_client_.at(id);
  Client* target = clients_.find(options.redirect != 0 ? options.redirect : id);
  Reply message;
  if (target == nullptr) {
    options.redirect_broken = true;
    target = clients_.find(id);
    if (target == nullptr || !target->reply.resp3()) return;
    message.array(2);
    message.bulk("tracking-redir-broken");
    message.integer(int64_t(options.redirect));
    return send_push(calls_, *target, message.buffer().view());
  }
  if (target->reply.resp3()) {
    message.set_resp3(true);
    message.array(2);
    message.bulk("invalidate");
  } else if (options.redirect != 0 && target->subscriptions != 0) {
    message.array(3);
    message.bulk("message");
    message.bulk("__redis__:invalidate");
  } else {
    return;  // RESP2 has no other way to say it.
  }
  if (keys.empty()) {
    message.null();
  } else {
    append_command(message.buffer(), keys);
  }
  send_push(calls_, *target, message.buffer().view());
}

}  // namespace cowbell
