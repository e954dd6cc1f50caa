#include "server/features/pubsub/pubsub.h"

#include <fmt/core.h>

#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/push.h"

namespace cowbell {

// What the tables take for one, besides its name. It counts against maxmemory-clients.
constexpr size_t kBytesPerSubscription = 320;

PubSub::PubSub(Config& config, const CommandSettings& settings, const CallStack& calls,
               ChangeFeed& changes, Hooks& hooks, Info& info)
    : settings_(settings), calls_(calls), changes_(changes) {
  hooks.client_reset.add([this](Client& client) { unsubscribe_all(client); });
  config.on_change({"notify-keyspace-events"}, [this]() -> Status {
    update_listening();
    return {};
  });
  info.add(InfoSection::kStats, [this](InfoText& text) {
    text.field("pubsub_channels", subscribers(Subscription::kChannel).size());
    text.field("pubsub_patterns", subscribers(Subscription::kPattern).size());
    text.field("pubsubshard_channels", subscribers(Subscription::kShard).size());
  });
}

void PubSub::update_listening() {
  const uint32_t events = settings_.notify_keyspace_events;
  changes_.set_listening(
      *this, !by_client_.empty() && (events & (kNotifyKeyspace | kNotifyKeyevent)) != 0);
}

void PubSub::subscribe(Client& client, Subscription kind, std::string_view name) {
  const auto channel = subscribers_[size_t(kind)].try_emplace(std::string(name)).first;
  if (!channel->second.insert(&client).second) return;
  by_client_[&client][size_t(kind)].insert(channel->first);
  client.subscription_bytes += kBytesPerSubscription + name.size();
  if (++client.subscriptions == 1) update_listening();
}

void PubSub::unsubscribe(Client& client, Subscription kind, std::string_view name) {
  Subscribers& all = subscribers_[size_t(kind)];
  const auto channel = all.find(name);
  if (channel == all.end() || channel->second.erase(&client) == 0) return;
  by_client_[&client][size_t(kind)].erase(name);
  client.subscription_bytes -= kBytesPerSubscription + name.size();
  if (channel->second.empty()) all.erase(channel);
  if (--client.subscriptions == 0) {
    by_client_.erase(&client);
    update_listening();
  }
}

void PubSub::unsubscribe_all(Client& client) {
  for (const Subscription kind :
       {Subscription::kChannel, Subscription::kPattern, Subscription::kShard}) {
    while (count(client, kind) != 0)
      unsubscribe(client, kind, *by_client_[&client][size_t(kind)].begin());
  }
}

size_t PubSub::count(const Client& client, Subscription kind) const {
  return client.subscriptions == 0 ? 0 : by_client_.at(&client)[size_t(kind)].size();
}

void PubSub::for_each_subscription(const Client& client,
                                   FunctionRef<void(Subscription, std::string_view)> visit) const {
  if (client.subscriptions == 0) return;
  for (const Subscription kind :
       {Subscription::kChannel, Subscription::kPattern, Subscription::kShard}) {
    for (const std::string_view name : by_client_.at(&client)[size_t(kind)]) visit(kind, name);
  }
}

size_t PubSub::send(const std::unordered_set<Client*>& clients, Arguments message) const {
  Buffer encoded;
  append_command(encoded, message);
  for (Client* client : clients) send_push(calls_, *client, encoded.view());
  return clients.size();
}

size_t PubSub::send_to_channel(Subscription kind, Arguments message) const {
  const auto channel = subscribers(kind).find(message[1]);
  return channel != subscribers(kind).end() ? send(channel->second, message) : 0;
}

size_t PubSub::publish(std::string_view channel, std::string_view message) const {
  size_t sent = send_to_channel(Subscription::kChannel,
                                std::array<std::string_view, 3>{"message", channel, message});
  for (const auto& [pattern, clients] : subscribers(Subscription::kPattern)) {
    // As in Redis, not even "*" matches the empty name.
    if (channel.empty() ? pattern.empty() : glob_matches(pattern, channel)) {
      sent += send(clients, std::array<std::string_view, 4>{"pmessage", pattern, channel, message});
    }
  }
  return sent;
}

size_t PubSub::publish_to_shard(std::string_view channel, std::string_view message) const {
  return send_to_channel(Subscription::kShard,
                         std::array<std::string_view, 3>{"smessage", channel, message});
}

void PubSub::on_key_event(int database, std::string_view key, KeyEvent kind, std::string_view event,
                          Client* /*by*/) {
  const uint32_t events = settings_.notify_keyspace_events;
  if ((events & uint32_t(kind)) == 0) return;
  if ((events & kNotifyKeyspace) != 0)
    publish(fmt::format("__keyspace@{}__:{}", database, key), event);
  if ((events & kNotifyKeyevent) != 0)
    publish(fmt::format("__keyevent@{}__:{}", database, event), key);
}

}  // namespace cowbell
