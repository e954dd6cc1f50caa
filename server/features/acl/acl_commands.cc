// AUTH, HELLO, RESET and ACL.

#include <fmt/core.h>

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "common/version.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/hooks.h"
#include "server/features/acl/acl.h"
#include "server/features/acl/commands.h"
#include "server/features/clients/client_report.h"
#include "server/formats/resp/acl_categories.h"

namespace cowbell {
namespace {

struct AclParts {
  Acl& acl;
  const CommandTable& commands;
  const Hooks& hooks;
  const Clock& clock;
};

void access_sign_in(Call& call, AclParts parts, std::string_view name, std::string_view password) {
  if (!parts.acl.authenticate(call.client(), name, password, call[0])) {
    refuse_with_code("WRONGPASS invalid username-password pair or user is disabled.");
  }
}

void access_auth(Call& call, AclParts parts) {
  if (call.size() > 3) refuse_syntax();
  if (call.size() == 2 && parts.acl.default_user().needs_no_password()) {
    refuse(
        "AUTH <password> called without any password configured for the default user. Are you sure "
        "your "
        "configuration is correct?");
  }
  access_sign_in(call, parts, call.size() == 2 ? "default" : call[1], call[call.size() - 1]);
  call.reply().ok();
}

void access_hello(Call& call, AclParts parts) {
  Client& client = call.client();
  int64_t version = client.reply.resp3() ? 3 : 2;
  if (call.size() > 1)
    version = to_integer(call[1], "Protocol version is not an integer or out of range");
  if (version != 2 && version != 3) refuse_with_code("NOPROTO unsupported protocol version");
  Arguments credentials;
  std::optional<std::string_view> name;
  for (size_t i = 2; i < call.size(); ++i) {
    if (call.is(i, "auth") && i + 2 < call.size()) {
      credentials = call.words().subspan(i + 1, 2);
      i += 2;
    } else if (call.is(i, "setname") && i + 1 < call.size()) {
      name = to_client_name(call[++i]);
    } else {
      refuse(fmt::format("Syntax error in HELLO option '{}'", call[i]));
    }
  }
  if (!credentials.empty()) access_sign_in(call, parts, credentials[0], credentials[1]);
  if (!client.authenticated) {
    refuse_with_code(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> "
        "option can be used to authenticate the client and select the RESP protocol version at the "
        "same time");
  }
  if (name) client.name = *name;

  Reply& reply = call.reply();
  reply.set_resp3(version == 3);
  reply.map(7);
  for (const char* word : {"server", "redis", "version", kRedisVersion, "proto"}) reply.bulk(word);
  reply.integer(version);
  reply.bulk("id");
  reply.integer(int64_t(client.id));
  const char* role = call.on_replica() ? "replica" : "master";
  const char* mode = call.settings().cluster.single_shard ? "cluster" : "standalone";
  for (const char* word : {"mode", mode, "role", role, "modules"}) reply.bulk(word);
  reply.array(0);
}

void access_reset(Call& call, AclParts parts) {
  Client& client = call.client();
  if (client.kind != Client::Kind::kNormal) refuse("can only reset normal client connections");
  parts.hooks.client_reset(client);
  client.database = 0;
  client.name.clear();
  client.no_evict = client.no_touch = client.reads_replicas = client.is_import_source = false;
  client.replies = Client::Replies::kOn;
  client.reply.set_resp3(false);
  client.reply.status("RESET");
}

template <typename Texts>
void acl_reply_texts(Reply& reply, const Texts& texts) {
  reply.array(texts.size());
  for (const std::string_view text : texts) reply.bulk(text);
}

void acl_cat(Call& call, AclParts parts) {
  if (call.size() > 3) call.refuse_subcommand_syntax();
  if (call.size() == 2) return acl_reply_texts(call.reply(), kCategoryNames);
  const uint32_t category = category_named(call[2]);
  if (category == 0) refuse(fmt::format("Unknown category '{}'", call[2].substr(0, 128)));
  std::vector<std::string_view> names;
  for (const KnownCommand& command : parts.commands.all()) {
    if ((command.categories & category) != 0) names.push_back(command.name);
  }
  acl_reply_texts(call.reply(), names);
}

void acl_setuser(Call& call, AclParts parts) {
  if (call[2].empty()) refuse("Usernames can't be empty");
  if (!is_valid_user_name(call[2])) refuse("Usernames can't contain spaces or null characters");
  const std::optional<User::BadRule> bad = parts.acl.set_user(call[2], call.words().subspan(3));
  if (!bad) return call.reply().ok();
  if (bad->reason.empty())
    refuse(fmt::format("Unmatched parenthesis in acl selector starting at '{}'.", bad->rule));
  refuse(fmt::format("Error in ACL SETUSER modifier '{}': {}", bad->rule, bad->reason));
}

void acl_deluser(Call& call, AclParts parts) {
  const Arguments names = call.words().subspan(2);
  for (const std::string_view name : names) {
    if (name == "default") refuse("The 'default' user cannot be removed");
  }
  int64_t deleted = 0;
  for (const std::string_view name : names) deleted += parts.acl.delete_user(name) ? 1 : 0;
  call.reply().integer(deleted);
}

void acl_reply_selector(Reply& reply, const Selector& selector) {
  reply.bulk("commands");
  reply.bulk(selector.describe_commands());
  reply.bulk("keys");
  reply.bulk(selector.describe_keys());
  reply.bulk("channels");
  reply.bulk(selector.describe_channels());
  if (selector.describe_databases().empty()) return;
  reply.bulk("databases");
  reply.bulk(selector.describe_databases());
}

size_t acl_selector_fields(const Selector& selector) {
  return selector.describe_databases().empty() ? 3 : 4;
}

void acl_getuser(Call& call, AclParts parts) {
  Reply& reply = call.reply();
  const Acl::Users& users = parts.acl.users();
  const auto found = users.find(call[2]);
  if (found == users.end()) return reply.null();
  const User& user = found->second;
  reply.map(3 + acl_selector_fields(user.selectors()[0]));
  reply.bulk("flags");
  reply.set(user.flags().size());
  for (const std::string_view flag : user.flags()) reply.bulk(flag);
  reply.bulk("passwords");
  acl_reply_texts(reply, user.password_hashes());
  acl_reply_selector(reply, user.selectors()[0]);
  reply.bulk("selectors");
  reply.array(user.selectors().size() - 1);
  for (const Selector& selector : std::span(user.selectors()).subspan(1)) {
    reply.map(acl_selector_fields(selector));
    acl_reply_selector(reply, selector);
  }
}

void acl_list(Call& call, AclParts parts) {
  const Acl::Users& users = parts.acl.users();
  call.reply().array(users.size());
  for (const auto& [name, user] : users)
    call.reply().bulk(call.is(1, "users") ? name : "user " + user.describe());
}

void acl_whoami(Call& call) {
  if (call.client().user == nullptr) return call.reply().null();
  call.reply().bulk(call.client().user->name());
}

void acl_require_file(const Call& call) {
  if (!call.settings().security.aclfile.empty()) return;
  refuse(
      "This Redis instance is not configured to use an ACL file. You may want to specify users via "
      "the ACL SETUSER "
      "command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) "
      "in order to store "
      "users in the Redis configuration.");
}

void acl_load(Call& call, AclParts parts) {
  acl_require_file(call);
  if (const Status loaded = parts.acl.load_file(); !loaded) {
    refuse(loaded.error().message + ". No change to the active ACL rules was made");
  }
  call.reply().ok();
}

void acl_save(Call& call, AclParts parts) {
  acl_require_file(call);
  if (const Status saved = parts.acl.save_file(); !saved) {
    log::warning("ACL SAVE failed: {}", saved.error().message);
    refuse(
        "There was an error trying to save the ACLs. Please check the server logs for more "
        "information");
  }
  call.reply().ok();
}

void acl_genpass(Call& call) {
  if (call.size() > 3) call.refuse_subcommand_syntax();
  const int64_t bits = call.size() == 3 ? to_integer(call[2]) : 256;
  if (bits <= 0 || bits > 4096) {
    refuse(
        "ACL GENPASS argument must be the number of bits for the output password, a positive "
        "number up to 4096");
  }
  call.reply().bulk(secure_random_hex((bits + 3) / 4));
}

void acl_log(Call& call, AclParts parts) {
  constexpr std::array<std::string_view, 5> kReasons{"database", "command", "key", "auth",
                                                     "channel"};
  constexpr std::array<std::string_view, 3> kContexts{"toplevel", "multi", "lua"};
  if (call.size() > 3) call.refuse_subcommand_syntax();
  Acl& acl = parts.acl;
  Reply& reply = call.reply();
  if (call.is(2, "reset")) {
    acl.clear_log();
    return reply.ok();
  }
  const int64_t count =
      std::clamp<int64_t>(call.size() == 3 ? to_integer(call[2]) : 10, 0, acl.log().size());
  reply.array(count);
  for (int64_t i = 0; i < count; ++i) {
    const AclLogEntry& entry = acl.log()[i];
    reply.map(10);
    reply.bulk("count");
    reply.integer(int64_t(entry.count));
    for (const std::string_view word : std::array<std::string_view, 9>{
             "reason", kReasons[size_t(entry.reason)], "context", kContexts[size_t(entry.context)],
             "object", entry.object, "username", entry.user, "age-seconds"}) {
      reply.bulk(word);
    }
    reply.number(double(parts.clock.unix_ms() - entry.unix_ms) / 1000);
    reply.bulk("client-info");
    reply.bulk(entry.client);
    reply.bulk("entry-id");
    reply.integer(int64_t(entry.id));
    reply.bulk("timestamp-created");
    reply.integer(entry.created_unix_ms);
    reply.bulk("timestamp-last-updated");
    reply.integer(entry.unix_ms);
  }
}

void acl_dryrun(Call& call, AclParts parts) {
  const Acl::Users& users = parts.acl.users();
  const auto user = users.find(call[2]);
  if (user == users.end()) refuse(fmt::format("User '{}' not found", call[2]));
  const Arguments words = call.words().subspan(3);
  const KnownCommand* command = parts.commands.find(words);
  if (command == nullptr) refuse(fmt::format("Command '{}' not found", words[0]));
  if (!command->takes(words.size())) refuse_with_code(CommandTable::arity_error(command->name));
  const std::optional<Denial> denial =
      user->second.check(*command, words, call.database().number());
  if (!denial) return call.reply().ok();
  const bool of_command = denial->reason == Denial::Reason::kCommand;
  if (denial->reason == Denial::Reason::kDatabase) {
    return call.reply().bulk(
        fmt::format("User {} has no permissions to access database {}", call[2], denial->object));
  }
  const char* thing = denial->reason == Denial::Reason::kKey ? "key" : "channel";
  call.reply().bulk(fmt::format("This user has no permissions to {} the '{}' {}",
                                of_command ? "run" : "access", denial->object,
                                of_command ? "command" : thing));
}

constexpr uint32_t kSignInFlags = kNoScript | kLoading | kStale | kFast | kNoAuth | kAllowBusy;
constexpr uint32_t kAclQueryFlags = kNoScript | kLoading | kStale;
constexpr uint32_t kAclAdminFlags = kAclQueryFlags | kAdmin;

// clang-format off
constexpr FeatureCommand<AclParts> kAccessCommands[] = {
    {"auth", access_auth, -2, kSignInFlags, kAclConnection, {}, "Signs the connection in as a user."},
    {"hello", access_hello, -1, kSignInFlags, kAclConnection, {}, "Chooses the protocol, and describes the server."},
    {"reset", access_reset, 1, kSignInFlags | kNotQueued | kWhileSubscribed, kAclConnection, {}, "Makes the connection as good as new."},
    {"acl", nullptr, -2, 0, 0, {}, "Manages users and their rights."},
    {"acl|cat", acl_cat, -2, kAclQueryFlags, 0, {}, "Lists the categories, or the commands in one."},
    {"acl|deluser", acl_deluser, -3, kAclAdminFlags, 0, {}, "Deletes users and closes their connections."},
    {"acl|dryrun", acl_dryrun, -4, kAclAdminFlags, 0, {}, "Tells whether a user may run a command."},
    {"acl|genpass", acl_genpass, -2, kAclQueryFlags, 0, {}, "Makes up a password."},
    {"acl|getuser", acl_getuser, 3, kAclAdminFlags, 0, {}, "Describes a user."},
    {"acl|list", acl_list, 2, kAclAdminFlags, 0, {}, "Lists the users with their rules."},
    {"acl|load", acl_load, 2, kAclAdminFlags, 0, {}, "Reads the users from the ACL file."},
    {"acl|log", acl_log, -2, kAclAdminFlags, 0, {}, "Lists recent denials, or with RESET forgets them."},
    {"acl|save", acl_save, 2, kAclAdminFlags, 0, {}, "Writes the users to the ACL file."},
    {"acl|setuser", acl_setuser, -3, kAclAdminFlags, 0, {}, "Creates a user or applies rules to one."},
    {"acl|users", acl_list, 2, kAclAdminFlags, 0, {}, "Lists the users' names."},
    {"acl|whoami", acl_whoami, 2, kAclQueryFlags, 0, {}, "Names the connection's user."},
    help_row("acl|help"),
};
// clang-format on

}  // namespace

void add_acl_commands(CommandTable& table, Acl& acl, const Hooks& hooks, const Clock& clock) {
  table.add(kAccessCommands, {acl, table, hooks, clock});
}

}  // namespace cowbell
