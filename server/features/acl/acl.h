#pragma once

// Who may connect, and what each user may do.

#include <deque>
#include <map>

#include "server/config/admin_settings.h"
#include "server/core/services.h"
#include "server/features/acl/user.h"

namespace cowbell {

struct Client;

enum class AclContext : uint8_t { kTopLevel, kTransaction, kScript };

struct AclLogEntry {
  uint64_t count;
  Denial::Reason reason;
  AclContext context;
  std::string object;
  std::string user;
  int64_t unix_ms;
  std::string client;
};

class Acl {
 public:
  using Users = std::map<std::string, User, std::less<>>;

  explicit Acl(Services& services);
  // Applies rename-command, requirepass, and the users of the configuration or the ACL file.
  Status start();

  bool authenticate(Client& client, std::string_view name, std::string_view password,
                    std::string_view command);
  // Logs a denial, and returns its error. For a script, `client` is the one that called it.
  std::optional<std::string> check(const Client& client, const KnownCommand& command,
                                   Arguments words, AclContext context);
  // Why enable-debug-command or enable-module-command keeps a kProtected command from this client.
  std::optional<std::string> check_protected(const Client& client,
                                             const KnownCommand& command) const;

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

  Services& services_;
  Users users_;  // Clients point into it, so users are changed in place.
  User nobody_;
  std::deque<AclLogEntry> log_;
};

// Whether a setting such as enable-debug-command lets this client through.
bool passes(Gate gate, const Client& client);

}  // namespace cowbell
