#pragma once

// Clients whose reply is still to come. One that waits for keys has its command run again when one
// of them changes, so a blocking command needs no second implementation.

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "common/function_ref.h"
#include "server/core/key_map.h"
#include "server/core/owned_words.h"
#include "server/store/types/value.h"

namespace cowbell {

class Keyspace;
struct Client;
struct Hooks;
struct KnownCommand;
struct ServerStats;

class Blocking {
 public:
  Blocking(Keyspace& keyspace, ServerStats& stats, Hooks& hooks);

  // Deadlines are Unix times in milliseconds, and 0 means none. Called from a second run, this
  // leaves the client waiting as it was. A stream's readers are also run when it has gone.
  void wait_for_keys(Client& client, const KnownCommand& command, Arguments words, Arguments keys,
                     Type type, int64_t deadline_ms, std::optional<std::string_view> rivalry);
  // For any other wait. Whoever ends it early replies and then calls release().
  void wait(Client& client, int64_t deadline_ms, std::function<void(Client&)> reply_at_deadline,
            std::function<void()> on_release = {});
  void release(Client& client);
  // Ends a wait with this error, or if it is empty, as the deadline would. False if there is none.
  bool interrupt(Client& client, std::string_view error = {});
  void interrupt_all(std::string_view error);

  void signal(int database, std::string_view key) {
    if (!queues_.empty()) mark_ready(queues_.find(KeyView(database, key)));
  }
  void signal_all(int database);
  // Of several times for one key the earliest holds.
  void signal_at(int database, std::string_view key, int64_t unix_ms);
  bool has_ready() const { return !ready_.empty(); }
  // Between commands: has `retry` run the command of each client whose key has been signalled.
  using Retry = FunctionRef<void(Client&, const KnownCommand&, Arguments)>;
  void serve_ready(Retry retry);
  void time_out(int64_t now_ms);
  std::optional<int64_t> next_deadline_ms() const;

  bool is_retrying(const Client& client) const { return retrying_ == &client; }
  std::string_view ready_key() const { return ready_key_; }
  size_t size() const { return waiters_.size(); }
  size_t timed_size() const { return deadlines_.size(); }

 private:
  // The clients of one queue that wait for the same thing; see Call::block.
  struct Rivals {
    size_t count = 0;
    uint64_t failed_in_round = 0;
  };
  using Rivalries = std::map<std::string, Rivals, std::less<>>;
  struct Place {
    Client* client;
    std::optional<Rivalries::iterator> rivals;
  };
  struct Queue {
    std::list<Place> places;
    Rivalries rivalries;
    bool ready = false;
    int64_t alarm_ms = 0;
  };
  using Queues = KeyMap<Queue>;
  struct Waiter {
    int64_t deadline_ms = 0;
    std::function<void(Client&)> reply_at_deadline;
    std::function<void()> on_release;
    const KnownCommand* command = nullptr;
    OwnedWords words;
    Type type = Type::kString;
    std::vector<std::pair<Queues::iterator, std::list<Place>::iterator>> places;
  };

  void mark_ready(Queues::iterator queue);
  void serve(const KeyName& key, Retry retry);

  Keyspace& keyspace_;
  ServerStats& stats_;
  std::unordered_map<Client*, Waiter> waiters_;
  Queues queues_;
  std::deque<KeyName> ready_;
  std::set<std::pair<int64_t, Client*>> deadlines_;
  std::set<std::pair<int64_t, KeyName>> alarms_;
  uint64_t round_ = 0;
  const Client* retrying_ = nullptr;
  std::string_view ready_key_;
  bool blocked_again_ = false;
};

}  // namespace cowbell
