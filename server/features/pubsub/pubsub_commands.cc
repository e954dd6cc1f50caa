#include <vector>

#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/push.h"
#include "server/features/pubsub/commands.h"
#include "server/features/pubsub/pubsub.h"

namespace cowbell {
namespace {

// Shard channels are counted apart from the others.
void pubsub_confirm(Call& call, PubSub& pubsub, Subscription kind,
                    std::optional<std::string_view> name) {
  const size_t shards = pubsub.count(call.client(), Subscription::kShard);
  Reply& reply = call.reply();
  reply.push(3);
  reply.bulk(call.name());
  if (name) {
    reply.bulk(*name);
  } else {
    reply.null();
  }
  reply.integer(
      int64_t(kind == Subscription::kShard ? shards : call.client().subscriptions - shards));
}

template <Subscription kKind>
void pubsub_subscribe(Call& call, PubSub& pubsub) {
  if (kKind == Subscription::kShard && call.nested()) {
    refuse("SSUBSCRIBE isn't allowed for a DENY BLOCKING client");
  }
  for (const std::string_view name : call.words().subspan(1)) {
    pubsub.subscribe(call.client(), kKind, name);
    pubsub_confirm(call, pubsub, kKind, name);
  }
}

template <Subscription kKind>
void pubsub_unsubscribe(Call& call, PubSub& pubsub) {
  std::vector<std::string> names(call.words().begin() + 1, call.words().end());
  if (names.empty()) {
    pubsub.for_each_subscription(call.client(), [&](Subscription kind, std::string_view name) {
      if (kind == kKind) names.emplace_back(name);
    });
  }
  if (names.empty()) pubsub_confirm(call, pubsub, kKind, std::nullopt);
  for (const std::string& name : names) {
    pubsub.unsubscribe(call.client(), kKind, name);
    pubsub_confirm(call, pubsub, kKind, name);
  }
}

void pubsub_publish(Call& call, PubSub& pubsub) {
  const size_t sent = call.name() == "spublish" ? pubsub.publish_to_shard(call[1], call[2])
                                                : pubsub.publish(call[1], call[2]);
  call.changes().log_to_replicas(call.database().number(), call.words());
  // Redis 7.0 gives a client its own message before the count.
  if (!call.nested() && call.client().replies == Client::Replies::kOn)
    release_pushes(call.client());
  call.reply().integer(int64_t(sent));
}

template <Subscription kKind>
void pubsub_channels(Call& call, PubSub& pubsub) {
  if (call.size() > 3) call.refuse_subcommand_syntax();
  const Reply::Deferred list = call.reply().defer();
  size_t count = 0;
  for (const auto& [name, clients] : pubsub.subscribers(kKind)) {
    if (call.size() == 3 && !glob_matches(call[2], name)) continue;
    call.reply().bulk(name);
    ++count;
  }
  call.reply().finish(list, count);
}

template <Subscription kKind>
void pubsub_numsub(Call& call, PubSub& pubsub) {
  const PubSub::Subscribers& all = pubsub.subscribers(kKind);
  call.reply().array(2 * (call.size() - 2));
  for (const std::string_view name : call.words().subspan(2)) {
    const auto channel = all.find(name);
    call.reply().bulk(name);
    call.reply().integer(channel != all.end() ? int64_t(channel->second.size()) : 0);
  }
}

void pubsub_numpat(Call& call, PubSub& pubsub) {
  call.reply().integer(int64_t(pubsub.subscribers(Subscription::kPattern).size()));
}

constexpr uint32_t kPubSubFlags = kPubSub | kLoading | kStale;
constexpr uint32_t kSubscribeFlags = kPubSubFlags | kNoScript | kWhileSubscribed;
constexpr uint32_t kPublishFlags = kPubSubFlags | kFast | kMayReplicate;

// clang-format off
constexpr FeatureCommand<PubSub&> kPubSubCommands[] = {
    {"subscribe", pubsub_subscribe<Subscription::kChannel>, -2, kSubscribeFlags, 0, {}, "Listens to channels."},
    {"psubscribe", pubsub_subscribe<Subscription::kPattern>, -2, kSubscribeFlags, 0, {}, "Listens to the channels that match patterns."},
    {"ssubscribe", pubsub_subscribe<Subscription::kShard>, -2, kSubscribeFlags, 0, {keys_in(1, -1, kKeyIsChannel)}, "Listens to shard channels."},
    {"unsubscribe", pubsub_unsubscribe<Subscription::kChannel>, -1, kSubscribeFlags, 0, {}, "Stops listening to channels."},
    {"punsubscribe", pubsub_unsubscribe<Subscription::kPattern>, -1, kSubscribeFlags, 0, {}, "Stops listening to patterns."},
    {"sunsubscribe", pubsub_unsubscribe<Subscription::kShard>, -1, kSubscribeFlags, 0, {keys_in(1, -1, kKeyIsChannel)}, "Stops listening to shard channels."},
    {"publish", pubsub_publish, 3, kPublishFlags, 0, {}, "Sends a message to a channel."},
    {"spublish", pubsub_publish, 3, kPublishFlags, 0, {key_at(1, kKeyIsChannel)}, "Sends a message to a shard channel."},
    {"pubsub", nullptr, -2, 0, 0, {}, "Reports on subscriptions."},
    {"pubsub|channels", pubsub_channels<Subscription::kChannel>, -2, kPubSubFlags, 0, {}, "Lists the channels that have listeners."},
    {"pubsub|numpat", pubsub_numpat, 2, kPubSubFlags, 0, {}, "Counts the patterns that have listeners."},
    {"pubsub|numsub", pubsub_numsub<Subscription::kChannel>, -2, kPubSubFlags, 0, {}, "Counts the listeners of channels."},
    {"pubsub|shardchannels", pubsub_channels<Subscription::kShard>, -2, kPubSubFlags, 0, {}, "Lists the shard channels that have listeners."},
    {"pubsub|shardnumsub", pubsub_numsub<Subscription::kShard>, -2, kPubSubFlags, 0, {}, "Counts the listeners of shard channels."},
    help_row("pubsub|help"),
};
// clang-format on

}  // namespace

void add_pubsub_commands(CommandTable& table, PubSub& pubsub) {
  table.add(kPubSubCommands, pubsub);
}

}  // namespace cowbell
