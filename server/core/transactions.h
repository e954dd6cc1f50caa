#pragma once

// What clients have queued with MULTI and what they WATCH.

#include <unordered_map>
#include <vector>

#include "server/core/key_map.h"
#include "server/core/owned_words.h"

namespace cowbell {

class Keyspace;
struct Client;
struct Hooks;
struct KnownCommand;

struct Transaction {
  struct Queued {
    const KnownCommand* command;
    OwnedWords words;
  };

  std::vector<Queued> queue;
  uint32_t flags_of_any = 0;
  uint32_t flags_of_all = ~0U;
  bool spoiled = false;  // A command was refused instead of queued.
  bool touched = false;  // A watched key has changed.
  std::vector<KeyName> watched;
};

class Transactions {
 public:
  Transactions(Keyspace& keyspace, Hooks& hooks);

  // Null if the client is neither in MULTI nor watching.
  const Transaction* find(const Client& client) const;

  void begin(Client& client);
  // Replies too.
  void queue(Client& client, const KnownCommand& command, Arguments words);
  void spoil(const Client& client) { by_client_[&client].spoiled = true; }
  // Leaves MULTI, stops watching, and returns what there was.
  Transaction discard(Client& client);

  void watch(Client& client, std::string_view key);
  void unwatch(Client& client);
  void touch(int database, std::string_view key, bool by_expiry) {
    if (!watchers_.empty()) touch_watched({database, key}, by_expiry);
  }
  void touch_existing(int database);
  // After the database has been given other keys, which touch_existing() came before.
  void touch_arrived(int database);

 private:
  // For each watcher, whether the key was already expired. Deleting it then changes nothing.
  using Watchers = std::unordered_map<Transaction*, bool>;

  void touch_watched(KeyView key, bool by_expiry);
  bool is_expired(KeyView key) const;
  void stop_watching(Transaction& transaction);

  Keyspace& keyspace_;
  std::unordered_map<const Client*, Transaction> by_client_;
  KeyMap<Watchers> watchers_;
};

}  // namespace cowbell
