#include "server/core/transactions.h"

#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Transactions::Transactions(Keyspace& keyspace, Hooks& hooks) : keyspace_(keyspace) {
  hooks.client_reset.add([this](Client& client) { discard(client); });
}

const Transaction* Transactions::find(const Client& client) const {
  const auto found = by_client_.find(&client);
  return found != by_client_.end() ? &found->second : nullptr;
}

void Transactions::begin(Client& client) {
  client.in_multi = true;
  by_client_.try_emplace(&client);
}

void Transactions::queue(Client& client, const KnownCommand& command, Arguments words) {
  client.reply.status("QUEUED");
  Transaction& transaction = by_client_[&client];
  if (transaction.spoiled) return;
  transaction.queue.push_back({&command, OwnedWords(words)});
  transaction.flags_of_any |= command.flags;
  transaction.flags_of_all &= command.flags;
  client.queued_bytes += transaction.queue.back().words.bytes();
}

Transaction Transactions::discard(Client& client) {
  client.in_multi = false;
  client.queued_bytes = 0;
  auto node = by_client_.extract(&client);
  if (node.empty()) return {};
  stop_watching(node.mapped());
  return std::move(node.mapped());
}

bool Transactions::is_expired(KeyView key) const {
  const Entry* entry = keyspace_.database(key.first).table().find(key.second);
  return entry != nullptr && keyspace_.is_expired(*entry);
}

void Transactions::watch(Client& client, std::string_view key) {
  constexpr size_t kBytesPerWatch = 256;
  Transaction& transaction = by_client_[&client];
  KeyName name(client.database, key);
  if (!watchers_[name].try_emplace(&transaction, is_expired(name)).second) return;
  client.queued_bytes += kBytesPerWatch + 2 * key.size();
  transaction.watched.push_back(std::move(name));
}

void Transactions::unwatch(Client& client) {
  if (!client.in_multi) discard(client);
}

void Transactions::stop_watching(Transaction& transaction) {
  for (const KeyName& key : transaction.watched) {
    const auto watched = watchers_.find(key);
    // A key that has expired has changed, although nothing has deleted it yet.
    if (!watched->second[&transaction] && is_expired(key)) transaction.touched = true;
    watched->second.erase(&transaction);
    if (watched->second.empty()) watchers_.erase(watched);
  }
  transaction.watched.clear();
}

void Transactions::touch_watched(KeyView key, bool by_expiry) {
  const auto watched = watchers_.find(key);
  if (watched == watchers_.end()) return;
  for (auto& [transaction, was_expired] : watched->second) {
    if (!std::exchange(was_expired, false) || !by_expiry) transaction->touched = true;
  }
}

void Transactions::touch_existing(int database) {
  const auto& table = keyspace_.database(database).table();
  for (auto watched = watchers_.lower_bound(KeyView(database, ""));
       watched != watchers_.end() && watched->first.first == database; ++watched) {
    if (table.find(watched->first.second) != nullptr)
      touch_watched(watched->first, is_expired(watched->first));
  }
}

void Transactions::touch_arrived(int database) {
  const auto& table = keyspace_.database(database).table();
  for (auto watched = watchers_.lower_bound(KeyView(database, ""));
       watched != watchers_.end() && watched->first.first == database; ++watched) {
    if (table.find(watched->first.second) == nullptr) continue;
    // A key that arrives expired is as missing as it was.
    const bool expired = is_expired(watched->first);
    for (auto& [transaction, was_expired] : watched->second) {
      was_expired = expired;
      transaction->touched |= !expired;
    }
  }
}

}  // namespace cowbell
