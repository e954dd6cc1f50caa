#pragma once

// Client-side caching. A client is told once when a key that it has read changes, or in broadcast
// mode, whenever any key with one of its prefixes does. As in Redis, databases are not told apart.

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "server/core/change_feed.h"
#include "server/core/observers.h"
#include "server/features/pubsub/tracking_table.h"

namespace cowbell {

class ChangeFeed;
class Clients;
class CommandObservers;
class Info;
struct CallStack;
struct CommandSettings;
struct Hooks;
struct KnownCommand;

struct TrackingOptions {
  uint64_t redirect = 0;  // The client that gets the messages instead, or 0.
  bool broadcast = false;
  bool opt_in = false;
  bool opt_out = false;
  bool no_loop = false;
  std::set<std::string> prefixes;

  bool redirect_broken = false;
  bool caching_given = false;  // CLIENT CACHING, which holds for the next command or transaction.
};

class Tracking final : public KeyListener, public CommandObserver {
 public:
  Tracking(const CommandSettings& settings, const CallStack& calls, CommandObservers& observers,
           const Clients& clients, ChangeFeed& changes, Hooks& hooks, Info& info);

  // Null if the client is not tracking.
  TrackingOptions* options_of(const Client& client);
  // Prefixes are added to those that it has.
  void enable(Client& client, TrackingOptions options);
  void disable(Client& client);

  void tick() { keep_within_limit(); }
  void end_turn() {
    if (broadcast_due_) broadcast();
  }

  void after_command(const Client& client, const KnownCommand& command, Arguments words,
                     bool retried) override;
  bool after_reply(const Client& client, std::string_view command) override;

  void on_key_event(int database, std::string_view key, KeyEvent kind, std::string_view event,
                    Client* by) override;
  void on_flush() override;

 private:
  struct Prefix {
    std::set<uint64_t> clients;
    // This turn's keys, each with the one client that changed it, or 0.
    std::map<std::string, uint64_t, std::less<>> changed;
  };

  void remember_reads(const Client& client, const KnownCommand& command, Arguments words);
  void invalidate(std::string_view key, std::span<const uint64_t> readers, uint64_t changed_by);
  void keep_within_limit();
  void note_for_broadcast(std::string_view key, uint64_t changed_by);
  void broadcast();
  // No keys means all of them.
  void send(uint64_t id, Arguments keys);

  const CommandSettings& settings_;
  const CallStack& calls_;
  CommandObservers& observers_;
  const Clients& clients_;
  ChangeFeed& changes_;
  std::unordered_map<uint64_t, TrackingOptions> by_client_;
  TrackingTable table_;
  std::map<std::string, Prefix, std::less<>> prefixes_;
  bool broadcast_due_ = false;
};

}  // namespace cowbell
