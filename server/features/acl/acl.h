#pragma once

// Who may connect, and what each user may do.

#include <deque>
#include <map>

#include "server/config/admin_settings.h"
#include "server/features/acl/user.h"

namespace cowbell {

class ClientReport;
class Clients;
class Clock;
class CommandTable;
class Config;
class PubSub;
struct CallStack;
struct Client;
struct Hooks;
struct ServerStats;
struct Settings;

struct AclLogEntry {
  uint64_t count;
  Denial::Reason reason;
  AclContext context;
  std::string object;
  std::string user;
  int64_t unix_ms;
  std::string client;
  uint64_t id = 0;
  int64_t created_unix_ms = 0;
};

class Acl final : public AccessControl {
 public:
  using Users = std::map<std::string, User, std::less<>>;

  Acl(const Clock& clock, Config& config, const Settings& settings, ServerStats& stats,
      const CallStack& calls, CommandTable& commands, const Clients& clients, const PubSub& pubsub,
      const ClientReport& client_report, Hooks& hooks);
  // Once the command table is complete, and before the first client connects.
  void create_default_user();
  // Applies rename-command, requirepass, and the users of the configuration or the ACL file.
  Status start();

  bool authenticate(Client& client, std::string_view name, std::string_view password,
                    std::string_view command);
  std::optional<std::string> check(const Client& client, const KnownCommand& command,
                                   Arguments words, int database, AclContext context) override;
  std::optional<std::string> check_protected(const Client& client,
                                             const KnownCommand& command) const override;
  const Principal* find_user(std::string_view name) const override;

  const Users& users() const { return users_; }
  const User& default_user() const { return users_.find("default")->second; }
  // Creates the user if need be.
  std::optional<User::BadRule> set_user(std::string_view name, Arguments rules);
  // Not the default one. Its clients are closed.
  bool delete_user(std::string_view name);

  // A file with any error changes nothing.
  Status load_file();
  Status save_file() const;
  // The rests of the `user` lines that redis.conf should hold.
  std::vector<std::string> config_lines() const;

  // Newest first.
  const std::deque<AclLogEntry>& log() const { return log_; }
  void clear_log() { log_.clear(); }

 private:
  User initial_default_user() const;
  Status load(const std::vector<DeferredLine>& lines);
  void greet(Client& client) const;
  void sign_out(Client& client) const;
  void close(Client& client) const;
  void review_clients() const;
  void record(const Client& client, const Denial& denial, AclContext context,
              std::string_view user);

  const Clock& clock_;
  Config& config_;
  const Settings& settings_;
  ServerStats& stats_;
  const CallStack& calls_;
  CommandTable& commands_;
  const Clients& clients_;
  const PubSub& pubsub_;
  const ClientReport& client_report_;
  Users users_;                 // Clients point into it, so users are changed in place.
  std::optional<User> nobody_;  // Has no rights. The clients of a deleted user get it.
  std::deque<AclLogEntry> log_;
  uint64_t next_log_id_ = 0;
};

// Whether a setting such as enable-debug-command lets this client through.
bool passes(Gate gate, const Client& client);

}  // namespace cowbell
