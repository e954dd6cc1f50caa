#pragma once

// The one place that every change passes. It marks watched keys, wakes blocked clients, counts for
// the save rules, tells listeners, and gives the AOF and the replicas the effects to repeat.

#include <array>
#include <vector>

#include "common/text.h"
#include "server/core/key_event.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/memory/buffer.h"

namespace cowbell {

class Blocking;
class Keyspace;
class Transactions;
struct Client;
struct Hooks;

class ChangeSink {
 public:
  virtual ~ChangeSink() = default;
  // One command, or a whole transaction, in RESP. It expects `first_database` to be selected, and
  // leaves `last_database` selected.
  virtual void append(int first_database, int last_database, std::string_view bytes) = 0;
};

// Keyspace notifications and client-side caching. A listener must not change the keyspace.
class KeyListener {
 public:
  virtual ~KeyListener() = default;
  // `by` is null for expiry and eviction. See is_change() for the kinds that are not changes.
  virtual void on_key_event(int database, std::string_view key, KeyEvent kind,
                            std::string_view event, Client* by) = 0;
  virtual void on_flush() {}
};

class ChangeFeed final : public KeyspaceObserver {
 public:
  ChangeFeed(Keyspace& keyspace, Transactions& transactions, Blocking& blocking,
             const Hooks& hooks);

  // Null turns either off. Not inside a unit that has logged something.
  void set_log(ChangeSink* sink) { log_.sink = sink; }
  void set_replicas(ChangeSink* sink) { replicas_.sink = sink; }
  // Listen only while there is someone to tell: it costs a call for every change and miss.
  void set_listening(KeyListener& listener, bool listening);

  void key_changed(int database, std::string_view key, KeyEvent kind, std::string_view event,
                   Client* by);
  // Only the listeners hear of it: no watcher or blocked client does.
  void tell(int database, std::string_view key, KeyEvent kind, std::string_view event, Client* by);
  bool has_listeners() const { return !listeners_.empty(); }
  void key_missed(int database, std::string_view key, Client* by) {
    if (!listeners_.empty()) tell(database, key, KeyEvent::kMiss, "keymiss", by);
  }
  // Call before a database is emptied or swapped, and the second after a swap.
  void database_changing(int database);
  void database_swapped(int database);
  void flushed();
  // After flushed(), if the command was FLUSHALL.
  void flushed_all() const;

  // Changes to the data since start-up, as the save rules count them.
  uint64_t count() const { return count_; }
  void add_to_count(uint64_t changes) { count_ += changes; }

  void log(int database, Arguments effect);
  // For what replicas should see but a restart should not repeat, such as PUBLISH.
  void log_to_replicas(int database, Arguments effect) {
    if (replicas_.open) add(replicas_, database, effect);
  }

  // A script may keep its commands' effects from either. Keys that expire are logged regardless.
  void open_outlets(bool log, bool replicas) {
    log_.open = log;
    replicas_.open = replicas;
  }

  // The effects logged between these two form a unit, which is wrapped in MULTI and EXEC if there
  // are several.
  void begin_unit() { in_unit_ = true; }
  // Returns whether a command in it logged something, as opposed to keys merely expiring.
  bool end_unit();
  // Leaves the rest of the unit unwrapped, for effects that need not be applied together.
  void unwrap_unit() { in_unit_ = false; }
  // Forgets what the unit has logged so far, and logs nothing more. Only for a server that is
  // stopping.
  void abandon_unit();

  // Ends the replicas' unit early, for a transaction in which this server stops being a primary.
  void deliver_to_replicas() {
    if (replicas_.effects != 0) deliver(replicas_);
  }

  void on_created(int database, std::string_view key) override;
  void on_dropped(int database, std::string_view key, Reason reason, Freeing freeing) override;
  void on_fields_expired(int database, std::string_view key, Arguments names,
                         bool emptied) override;

 private:
  struct Outlet {
    ChangeSink* sink = nullptr;
    bool open = true;
    Buffer unit;
    size_t effects = 0;
    int first_database = 0;
    int last_database = 0;
  };

  void add(Outlet& outlet, int database, Arguments effect) const;
  static void deliver(Outlet& outlet);

  Transactions& transactions_;
  Blocking& blocking_;
  const Hooks& hooks_;
  Outlet log_;
  Outlet replicas_;
  std::vector<KeyListener*> listeners_;
  uint64_t count_ = 0;
  bool in_unit_ = false;
  bool command_logged_ = false;
};

}  // namespace cowbell
