#pragma once

// One run of one command: all that a command's code is given.
//
// A command first reads its arguments and opens its keys, any of which may refuse it by throwing.
// Only then does it change something and reply. After each change it calls changed(), and that
// alone gets it logged, and tells watchers, subscribers and blocked clients.

#include <initializer_list>
#include <optional>
#include <string>

#include "common/text.h"
#include "server/core/key_event.h"
#include "server/formats/resp/reply.h"
#include "server/store/keyspace/database.h"

namespace cowbell {

class Blocking;
class ChangeFeed;
struct CallStack;
struct Client;
struct KnownCommand;
struct RoleStatus;
struct Settings;

// Becomes the command's error reply, in place of anything that it had written.
struct Refusal {
  std::string message;  // With its code, such as "ERR".
};

// Throws a Refusal whose code is ERR.
[[noreturn]] void refuse(std::string_view reason);
[[noreturn]] void refuse_with_code(std::string message);
[[noreturn]] void refuse_syntax();
[[noreturn]] void refuse_wrong_type();

// Each refuses with Redis's usual text, or with `reason` if one is given.
int64_t to_integer(std::string_view word, std::string_view reason = {});
int64_t to_integer_in(std::string_view word, int64_t least, int64_t most,
                      std::string_view reason = {});
int64_t to_non_negative(std::string_view word, std::string_view reason = {});
double to_double(std::string_view word, std::string_view reason = {});

class Call {
 public:
  // What is the same for every call on one server.
  struct Scope {
    const Settings& settings;
    Keyspace& keyspace;
    const RoleStatus& role;
    const CallStack& calls;
    Blocking& blocking;
    ChangeFeed& changes;
  };

  Call(const Scope& scope, Client& client, const KnownCommand& command, Arguments words);

  Client& client() const { return client_; }
  Reply& reply() const { return reply_; }
  Database& database() const { return database_; }
  Keyspace& keyspace() const { return keyspace_; }
  const ValueContext& context() const;
  // Unix time. It stands still through a command, a transaction and a script.
  int64_t now_ms() const;
  // The longest string that a command may make.
  size_t max_string_size() const;
  const Settings& settings() const { return scope_.settings; }
  bool on_replica() const;
  // Whether it runs inside a transaction or a script.
  bool nested() const;

  const KnownCommand& command() const { return command_; }
  // As the table has it: lower case, and "container|name" for a subcommand.
  std::string_view name() const;
  Arguments words() const { return words_; }
  size_t size() const { return words_.size(); }
  std::string_view operator[](size_t index) const { return words_[index]; }
  // Whether there is such a word and it is `option`, in any letter case.
  bool is(size_t index, std::string_view option) const {
    return index < size() && equals_ignoring_case(words_[index], option);
  }
  [[noreturn]] void refuse_arity() const;
  [[noreturn]] void refuse_subcommand_syntax() const;

  // Refuses what is not a database's number.
  Database& to_database(std::string_view word) const;

  // Look-ups for reading, which count as hits or misses. peek() is not a use for eviction.
  const Entry* read(std::string_view key) const;
  const Entry* peek(std::string_view key) const;
  // Refuses a key of another type.
  std::optional<Value> read(std::string_view key, Type type) const;
  // Refuses a key of another type. A missing key is created by the first change.
  KeyCell open(std::string_view key, Type type) const;

  // Reports a change to a key. `count` is how many changes save rules should see.
  void changed(std::string_view key, KeyEvent kind, std::string_view event, size_t count = 1) {
    changed_in(database_, key, kind, event, count);
  }
  void changed_in(const Database& database, std::string_view key, KeyEvent kind,
                  std::string_view event, size_t count = 1);
  // The same, for a change that has no keyspace notification.
  void changed_quietly(std::string_view key) { changed(key, KeyEvent::kUnannounced, ""); }
  // The same, for a change that WATCH ignores, such as one to a consumer group.
  void changed_unwatched(std::string_view key, KeyEvent kind, std::string_view event);
  // Call before a whole value of `type` takes the place of whatever the key holds.
  void replacing(const Database& database, std::string_view key, Type type) const {
    replaced(database, key, type_to_replace(database, key), type);
  }
  // The same in two steps, for the commands that announce it after their own event.
  std::optional<Type> type_to_replace(const Database& database, std::string_view key) const;
  void replaced(const Database& database, std::string_view key, std::optional<Type> old,
                Type type) const;
  // Deletes a key, if it exists, and reports "del": for a collection that has become empty.
  bool remove(std::string_view key);
  // Has the command logged although it reported no key.
  void changed_everything(size_t count);
  // For what concerns no single key: flushes, swaps and published messages.
  ChangeFeed& changes() const { return scope_.changes; }

  // Logs these words in place of the command's own, for one whose effect depends on time or
  // chance. Each call logs one command; several are logged as a transaction.
  void log_as(Arguments effect);
  void log_as(std::initializer_list<std::string_view> effect) {
    log_as(Arguments(effect.begin(), effect.size()));
  }
  // For a command whose effects were logged by the commands that it ran.
  void log_nothing() { logs_itself_ = false; }
  bool needs_logging() const { return changed_ && logs_itself_; }

  // Seconds, as blocking commands take them, to a Unix time in milliseconds; 0 means no limit.
  int64_t to_block_deadline(std::string_view seconds) const;
  // False inside a transaction or a script, where a blocking command must answer at once.
  bool may_block() const;
  // Parks the client instead of replying. The same command is run again, in order of arrival, when
  // one of the keys holds a value of `type`. At the deadline the reply is a null array. `retry`
  // replaces the words for that run, which may block again and keeps its place if it does.
  // Clients that name the same `rivalry`, such as a stream's group, wait for the same thing: once
  // one of them finds nothing, those behind it are not run.
  void block(Arguments keys, Type type, int64_t deadline_ms, Arguments retry = {},
             std::optional<std::string_view> rivalry = {});
  // Has the clients that wait for this key run again at that time, although it has not changed.
  void wake_waiters_at(std::string_view key, int64_t unix_ms) const;
  // In such a second run, the key that woke it. Other keys should then be left alone.
  std::optional<std::string_view> ready_key() const;

 private:
  const Entry* counted(const Entry* entry, std::string_view key) const;

  const Scope& scope_;
  Client& client_;
  Reply& reply_;
  Keyspace& keyspace_;
  Database& database_;
  const KnownCommand& command_;
  Arguments words_;
  bool changed_ = false;
  bool logs_itself_ = true;
};

}  // namespace cowbell
