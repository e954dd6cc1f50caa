#include "server/features/acl/acl.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/clock.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/stats.h"
#include "server/features/clients/client_report.h"
#include "server/features/pubsub/pubsub.h"

namespace cowbell {
namespace {

constexpr std::string_view kProtectedModeError =
    "DENIED Redis is running in protected mode because protected mode is enabled and no password "
    "is set for the "
    "default user. Only this machine may connect. To let others in, set a password with "
    "'requirepass' or an ACL "
    "rule, or, on a network that you trust, set 'protected-mode no'.";

// Only Acl signs clients in, so every Principal is a User.
const User& user_of(const Client& client) { return static_cast<const User&>(*client.user); }

std::string denial_error(const Denial& denial, AclContext context, bool queued) {
  if (denial.reason == Denial::Reason::kDatabase) return "NOPERM No permissions to access database";
  const bool of_command = denial.reason == Denial::Reason::kCommand;
  const bool of_key = denial.reason == Denial::Reason::kKey;
  if (context == AclContext::kScript) {
    return fmt::format(
        "ERR The user executing the script {}",
        of_command ? "can't run this command or subcommand"
        : of_key   ? "can't access at least one of the keys mentioned in the command arguments"
                   : "can't publish to the channel mentioned in the command");
  }
  if (queued) {
    return fmt::format(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC "
        "call. This command "
        "is no longer allowed for the following reason: no permission to {}",
        of_command ? "execute the command or subcommand"
        : of_key   ? "touch the specified keys"
                   : "access one of the channels used as arguments");
  }
  if (of_command)
    return fmt::format("NOPERM this user has no permissions to run the '{}' command",
                       denial.object);
  return fmt::format(
      "NOPERM this user has no permissions to access one of the {} used as arguments",
      of_key ? "keys" : "channels");
}

}  // namespace

bool passes(Gate gate, const Client& client) {
  return gate == Gate::kYes ||
         (gate == Gate::kLocal && client.link != nullptr && client.link->facts().is_local);
}

Acl::Acl(const Clock& clock, Config& config, const Settings& settings, ServerStats& stats,
         const CallStack& calls, CommandTable& commands, const Clients& clients,
         const PubSub& pubsub, const ClientReport& client_report, Hooks& hooks)
    : clock_(clock),
      config_(config),
      settings_(settings),
      stats_(stats),
      calls_(calls),
      commands_(commands),
      clients_(clients),
      pubsub_(pubsub),
      client_report_(client_report) {
  hooks.client_connected.add([this](Client& client) { greet(client); });
  hooks.client_reset.add([this](Client& client) { sign_out(client); });
}

void Acl::create_default_user() {
  nobody_.emplace("", commands_, settings_.security);
  users_.emplace("default", initial_default_user());
}

const Principal* Acl::find_user(std::string_view name) const {
  const auto user = users_.find(name);
  return user != users_.end() ? &user->second : nullptr;
}

User Acl::initial_default_user() const {
  User user("default", commands_, settings_.security);
  user.apply(std::array<std::string_view, 4>{"on", "~*", "&*", "+@all"});
  user.set_password(settings_.security.requirepass);
  return user;
}

void Acl::greet(Client& client) const {
  if (client.kind != Client::Kind::kNormal) return;
  sign_out(client);
  if (settings_.network.protected_mode && default_user().needs_no_password() &&
      default_user().enabled() && client.link != nullptr && !client.link->facts().is_local) {
    client.authenticated = false;
    client.reply.error(kProtectedModeError);
    client.close(Client::Closing::kAfterReply);
    ++stats_.connections_rejected;
  }
}

void Acl::sign_out(Client& client) const {
  if (client.is_replayed()) return;
  client.user = &default_user();
  client.authenticated = default_user().enabled() && default_user().needs_no_password();
}

void Acl::close(Client& client) const {
  client.close(&client == calls_.client ? Client::Closing::kAfterReply : Client::Closing::kNow);
}

// After any change to a user.
void Acl::review_clients() const {
  for (const auto& entry : clients_.all()) {
    Client& client = *entry.second;
    if (client.user == nullptr || client.closing != Client::Closing::kNo) continue;
    if (!client.authenticated) sign_out(client);
    pubsub_.for_each_subscription(client, [&](Subscription kind, std::string_view name) {
      if (!user_of(client).allows_channel(name, kind == Subscription::kPattern)) close(client);
    });
  }
}

bool Acl::authenticate(Client& client, std::string_view name, std::string_view password,
                       std::string_view command) {
  const auto user = users_.find(name);
  if (user == users_.end() || !user->second.accepts(password)) {
    const bool nested = calls_.nested();
    record(client, {Denial::Reason::kAuth, command},
           nested ? AclContext::kTransaction : AclContext::kTopLevel, name);
    return false;
  }
  client.user = &user->second;
  client.authenticated = true;
  return true;
}

std::optional<std::string> Acl::check(const Client& client, const KnownCommand& command,
                                      Arguments words, int database, AclContext context) {
  if (client.user == nullptr || client.user->unrestricted()) return std::nullopt;
  const std::optional<Denial> denial = user_of(client).check(command, words, database);
  if (!denial) return std::nullopt;
  const bool queued = context == AclContext::kTransaction;
  if (context == AclContext::kTopLevel && client.in_multi) context = AclContext::kTransaction;
  record(client, *denial, context, client.user->name());
  return denial_error(*denial, context, queued);
}

std::optional<std::string> Acl::check_protected(const Client& client,
                                                const KnownCommand& command) const {
  const SecuritySettings& settings = settings_.security;
  const bool is_module = command.name.starts_with("module");
  if (passes(is_module ? settings.enable_module_command : settings.enable_debug_command, client))
    return std::nullopt;
  return fmt::format(
      "ERR {} command not allowed. If the enable-{}-command option is set to \"local\", you can "
      "run it from a local "
      "connection, otherwise you need to set this option in the configuration file, and then "
      "restart the server.",
      is_module ? "MODULE" : "DEBUG", is_module ? "module" : "debug");
}

void Acl::record(const Client& client, const Denial& denial, AclContext context,
                 std::string_view user) {
  constexpr size_t kLongestName = 1024;
  constexpr size_t kEntriesSearched = 10;
  constexpr int64_t kGroupedWithinMs = 60'000;
  AclLogEntry entry{1,
                    denial.reason,
                    context,
                    std::string(denial.object.substr(0, kLongestName)),
                    std::string(user.substr(0, kLongestName)),
                    clock_.unix_ms(),
                    client_report_.describe(client)};
  const auto end = log_.begin() + std::min(log_.size(), kEntriesSearched);
  const auto alike = std::find_if(log_.begin(), end, [&](const AclLogEntry& old) {
    return old.reason == entry.reason && old.context == entry.context &&
           old.object == entry.object && old.user == entry.user &&
           entry.unix_ms - old.unix_ms <= kGroupedWithinMs;
  });
  entry.id = alike != end ? alike->id : next_log_id_++;
  entry.created_unix_ms = alike != end ? alike->created_unix_ms : entry.unix_ms;
  if (alike != end) {
    entry.count += alike->count;
    log_.erase(alike);
  }
  log_.push_front(std::move(entry));
  while (log_.size() > size_t(settings_.security.acllog_max_len)) log_.pop_back();
}

std::optional<User::BadRule> Acl::set_user(std::string_view name, Arguments rules) {
  const auto [user, is_new] =
      users_.try_emplace(std::string(name), std::string(name), commands_, settings_.security);
  std::optional<User::BadRule> bad = user->second.apply(rules);
  if (bad && is_new) users_.erase(user);
  if (!bad && !is_new) review_clients();
  return bad;
}

bool Acl::delete_user(std::string_view name) {
  const auto user = users_.find(name);
  if (user == users_.end()) return false;
  // The rest of a transaction may still run, and must not do so with anyone's rights.
  for (const auto& [id, client] : clients_.all()) {
    if (client->user != &user->second) continue;
    client->user = &*nobody_;
    client->authenticated = false;
    close(*client);
  }
  users_.erase(user);
  return true;
}

}  // namespace cowbell
