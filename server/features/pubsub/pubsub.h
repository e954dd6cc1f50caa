#pragma once

// Channels and their subscribers, and the keyspace notifications that are published on them.

#include <array>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "common/function_ref.h"
#include "server/core/change_feed.h"

namespace cowbell {

class ChangeFeed;
class Config;
class Info;
struct CallStack;
struct CommandSettings;
struct Hooks;

enum class Subscription : uint8_t { kChannel, kPattern, kShard };

class PubSub final : public KeyListener {
 public:
  // Ordered, so that clients cannot choose names that collide.
  using Subscribers = std::map<std::string, std::unordered_set<Client*>, std::less<>>;

  PubSub(Config& config, const CommandSettings& settings, const CallStack& calls,
         ChangeFeed& changes, Hooks& hooks, Info& info);

  void subscribe(Client& client, Subscription kind, std::string_view name);
  void unsubscribe(Client& client, Subscription kind, std::string_view name);
  // Each returns how many messages it sent.
  size_t publish(std::string_view channel, std::string_view message) const;
  size_t publish_to_shard(std::string_view channel, std::string_view message) const;

  const Subscribers& subscribers(Subscription kind) const { return subscribers_[size_t(kind)]; }
  size_t count(const Client& client, Subscription kind) const;
  // `visit` must not subscribe or unsubscribe.
  void for_each_subscription(const Client& client,
                             FunctionRef<void(Subscription, std::string_view)> visit) const;

  void on_key_event(int database, std::string_view key, KeyEvent kind, std::string_view event,
                    Client* by) override;

 private:
  size_t send_to_channel(Subscription kind, Arguments message) const;
  size_t send(const std::unordered_set<Client*>& clients, Arguments message) const;
  void unsubscribe_all(Client& client);
  void update_listening();

  const CommandSettings& settings_;
  const CallStack& calls_;
  ChangeFeed& changes_;
  std::array<Subscribers, 3> subscribers_;
  // The names are views of the keys of `subscribers_`.
  std::unordered_map<const Client*, std::array<std::set<std::string_view>, 3>> by_client_;
};

}  // namespace cowbell
