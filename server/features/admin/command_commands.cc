// COMMAND, which is generated from the command table.

#include <algorithm>
#include <bit>
#include <vector>

#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/admin/commands.h"
#include "server/formats/resp/acl_categories.h"
#include "server/formats/resp/command_syntax.h"

namespace cowbell {
namespace {

// A name's place is its bit. Those that Redis hides are empty. The last is not one of CommandFlag.
constexpr std::array<std::string_view, 21> kCommandFlagNames{"write",
                                                             "readonly",
                                                             "denyoom",
                                                             "admin",
                                                             "pubsub",
                                                             "noscript",
                                                             "blocking",
                                                             "loading",
                                                             "stale",
                                                             "skip_monitor",
                                                             "skip_slowlog",
                                                             "fast",
                                                             "no_auth",
                                                             "",
                                                             "no_mandatory_keys",
                                                             "",
                                                             "no_async_loading",
                                                             "no_multi",
                                                             "allow_busy",
                                                             "asking",
                                                             "movablekeys"};
constexpr uint32_t kMovableKeysBit = 1 << 20;
constexpr std::array<std::string_view, 10> kKeyFlagNames{
    "RO", "RW", "OW", "RM", "access", "update", "insert", "delete", "variable_flags", "not_key"};

void introspect_bits(Reply& reply, uint32_t bits, Arguments names, const std::string& prefix = "") {
  const Reply::Deferred set = reply.defer();
  size_t count = 0;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((bits >> bit & 1) == 0 || names[bit].empty()) continue;
    reply.status(prefix + std::string(names[bit]));
    ++count;
  }
  reply.finish(set, count, Reply::Aggregate::kSet);
}

std::span<const KeySpec> key_specs_of(const Command& command) {
  return {command.keys.begin(),
          std::find_if(command.keys.begin(), command.keys.end(),
                       [](const KeySpec& spec) { return spec.kind == KeySpec::Kind::kNone; })};
}

// The one range of keys that clients from before Redis 7 know of.
struct LegacyKeyRange {
  int first = 0;
  int last = 0;
  int step = 0;
  bool movable = false;  // There are keys that it does not cover.
};

LegacyKeyRange legacy_range_of(const Command& command) {
  LegacyKeyRange range;
  for (const KeySpec& spec : key_specs_of(command)) {
    if (spec.kind == KeySpec::Kind::kRange && range.first == 0) {
      range = {spec.first, spec.last, spec.step, range.movable};
    } else if (spec.kind == KeySpec::Kind::kRange && spec.step == 1 &&
               spec.first == range.last + 1) {
      range.last = spec.last;
    } else {
      range.movable = true;
    }
  }
  return range;
}

void introspect_search(Reply& reply, std::string_view step, std::string_view type,
                       std::initializer_list<std::pair<std::string_view, int>> figures) {
  reply.bulk(step);
  reply.map(2);
  reply.bulk("type");
  reply.bulk(type);
  reply.bulk("spec");
  reply.map(figures.size());
  for (const auto& [name, figure] : figures) {
    reply.bulk(name);
    reply.integer(figure);
  }
}

void introspect_key_spec(Reply& reply, const KeySpec& spec) {
  reply.map(3);
  reply.bulk("flags");
  introspect_bits(reply, spec.flags, kKeyFlagNames);
  if (spec.kind == KeySpec::Kind::kUnknown) {
    introspect_search(reply, "begin_search", "unknown", {});
    return introspect_search(reply, "find_keys", "unknown", {});
  }
  introspect_search(reply, "begin_search", "index", {{"index", spec.first}});
  if (spec.kind == KeySpec::Kind::kCounted) {
    return introspect_search(reply, "find_keys", "keynum",
                             {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", spec.step}});
  }
  const int last = spec.last < 0 ? spec.last : spec.last - spec.first;
  introspect_search(reply, "find_keys", "range",
                    {{"lastkey", last}, {"keystep", spec.step}, {"limit", 0}});
}

void introspect_command(Reply& reply, const KnownCommand& command) {
  const LegacyKeyRange range = legacy_range_of(command);
  reply.array(10);
  reply.bulk(command.name);
  reply.integer(command.arity);
  introspect_bits(reply,
                  (command.flags & (kMovableKeysBit - 1)) | (range.movable ? kMovableKeysBit : 0),
                  kCommandFlagNames);
  for (const int figure : {range.first, range.last, range.step}) reply.integer(figure);
  introspect_bits(reply, command.categories, kCategoryNames, "@");
  const CommandSyntax* syntax = find_command_syntax(command.name);
  const std::vector<std::string> tips = split_words(syntax != nullptr ? syntax->tips : "").value();
  reply.set(tips.size());
  for (const std::string& tip : tips) reply.bulk(tip);
  reply.set(key_specs_of(command).size());
  for (const KeySpec& spec : key_specs_of(command)) introspect_key_spec(reply, spec);
  reply.aggregate(command.subcommands.empty() ? Reply::Aggregate::kSet : Reply::Aggregate::kArray,
                  command.subcommands.size());
  for (const KnownCommand* subcommand : command.subcommands) introspect_command(reply, *subcommand);
}

std::string_view documentation_group(const KnownCommand& command) {
  if (command.name.starts_with("cluster")) return "cluster";
  uint32_t categories = command.categories;
  for (const KnownCommand* subcommand : command.subcommands) categories |= subcommand->categories;
  const uint32_t topics = categories & ~(kAclRead | kAclWrite | kAclAdmin | kAclFast | kAclSlow |
                                         kAclBlocking | kAclDangerous);
  if (topics == 0) return "server";
  if (topics == kAclKeyspace || !std::has_single_bit(topics)) return "generic";
  if (topics == kAclSortedSet) return "sorted-set";
  return topics == kAclTransaction ? "transactions" : kCategoryNames[std::countr_zero(topics)];
}

// Keys take the command's key specifications in order, and share the last.
void introspect_arguments(Reply& reply, const std::vector<ArgumentSyntax>& arguments,
                          size_t key_specs, size_t& keys_seen) {
  reply.bulk("arguments");
  reply.array(arguments.size());
  for (const ArgumentSyntax& argument : arguments) {
    const bool is_key = argument.type == "key" && key_specs != 0;
    const uint32_t flags =
        argument.optional | argument.multiple << 1 | argument.multiple_token << 2;
    const bool has_token = !argument.token.empty() || argument.type == "pure-token";
    reply.map(2 + is_key + has_token + (flags != 0) + !argument.arguments.empty());
    for (const std::string_view word :
         {{"name"}, std::string_view(argument.name), {"type"}, argument.type})
      reply.bulk(word);
    if (is_key) {
      reply.bulk("key_spec_index");
      reply.integer(int64_t(std::min(keys_seen++, key_specs - 1)));
    }
    if (has_token) {
      reply.bulk("token");
      reply.bulk(argument.token);
    }
    if (flags != 0) {
      reply.bulk("flags");
      introspect_bits(reply, flags,
                      std::array<std::string_view, 3>{"optional", "multiple", "multiple_token"});
    }
    if (!argument.arguments.empty())
      introspect_arguments(reply, argument.arguments, key_specs, keys_seen);
  }
}

void introspect_documentation(Reply& reply, const KnownCommand& command) {
  const CommandSyntax* syntax = find_command_syntax(command.name);
  const bool has_since = syntax != nullptr && !syntax->since.empty();
  const bool has_arguments = syntax != nullptr && !syntax->arguments.empty();
  reply.bulk(command.name);
  reply.map(2 + has_since + has_arguments + !command.subcommands.empty());
  reply.bulk("summary");
  reply.bulk(command.summary);
  if (has_since) {
    reply.bulk("since");
    reply.bulk(syntax->since);
  }
  reply.bulk("group");
  reply.bulk(documentation_group(command));
  if (size_t keys_seen = 0; has_arguments) {
    introspect_arguments(reply, parse_argument_syntax(syntax->arguments),
                         key_specs_of(command).size(), keys_seen);
  }
  if (command.subcommands.empty()) return;
  reply.bulk("subcommands");
  reply.map(command.subcommands.size());
  for (const KnownCommand* subcommand : command.subcommands)
    introspect_documentation(reply, *subcommand);
}

// A command that rename-command has hidden stays hidden.
bool is_under_own_name(const CommandTable& table, const KnownCommand& command) {
  const KnownCommand& top = command.container != nullptr ? *command.container : command;
  return table.find_top_level(top.name) == &top;
}

// Those that the call names, with null for one that is unknown; or else all but the subcommands.
std::vector<const KnownCommand*> introspected_commands(const Call& call,
                                                       const CommandTable& table) {
  std::vector<const KnownCommand*> commands;
  for (size_t i = 2; i < call.size(); ++i) {
    const KnownCommand* command = table.find_by_name(call[i]);
    commands.push_back(command != nullptr && is_under_own_name(table, *command) ? command
                                                                                : nullptr);
  }
  if (!commands.empty()) return commands;
  for (const KnownCommand& command : table.all()) {
    if (command.container == nullptr && is_under_own_name(table, command))
      commands.push_back(&command);
  }
  return commands;
}

void introspect_info(Call& call, const CommandTable& table) {
  const std::vector<const KnownCommand*> commands = introspected_commands(call, table);
  call.reply().array(commands.size());
  for (const KnownCommand* command : commands) {
    if (command != nullptr) {
      introspect_command(call.reply(), *command);
    } else {
      call.reply().null();
    }
  }
}

void introspect_docs(Call& call, const CommandTable& table) {
  std::vector<const KnownCommand*> commands = introspected_commands(call, table);
  std::erase(commands, nullptr);
  call.reply().map(commands.size());
  for (const KnownCommand* command : commands) introspect_documentation(call.reply(), *command);
}

void introspect_count(Call& call, const CommandTable& table) {
  call.reply().integer(int64_t(introspected_commands(call, table).size()));
}

void introspect_list(Call& call, const CommandTable& table) {
  const bool filtered = call.size() == 5 && call.is(2, "filterby");
  if (call.size() != 2 &&
      !(filtered && (call.is(3, "module") || call.is(3, "aclcat") || call.is(3, "pattern"))))
    refuse_syntax();
  const Reply::Deferred list = call.reply().defer();
  size_t count = 0;
  for (const KnownCommand& command : table.all()) {
    if (!is_under_own_name(table, command) || call.is(3, "module")) continue;
    if (call.is(3, "aclcat") && (command.categories & category_named(call[4])) == 0) continue;
    if (call.is(3, "pattern") && !glob_matches(call[4], command.name, /*ignore_case=*/true))
      continue;
    call.reply().bulk(command.name);
    ++count;
  }
  call.reply().finish(list, count);
}

void introspect_keys(Call& call, const CommandTable& table) {
  const Arguments words = call.words().subspan(2);
  const KnownCommand* command = table.find(words);
  if (command == nullptr) refuse("Invalid command specified");
  if (command->find_keys == nullptr && (key_specs_of(*command).empty() || command->has(kPubSub))) {
    refuse("The command has no key arguments");
  }
  if (!command->takes(words.size())) refuse("Invalid number of arguments specified for command");
  Reply& reply = call.reply();
  const bool with_flags = call.is(1, "getkeysandflags");
  const Reply::Deferred list = reply.defer();
  size_t count = 0;
  command->for_each_key(words, [&](std::string_view key, uint16_t flags) {
    if (with_flags) reply.array(2);
    reply.bulk(key);
    if (with_flags) introspect_bits(reply, flags & ~kKeyVariable, kKeyFlagNames);
    ++count;
  });
  if (count == 0 && !command->has(kNoMandatoryKeys))
    refuse("Invalid arguments specified for command");
  reply.finish(list, count);
}

constexpr uint32_t kIntrospectionFlags = kLoading | kStale;

// clang-format off
constexpr FeatureCommand<const CommandTable&> kIntrospectionCommands[] = {
    {"command", introspect_info, -1, kIntrospectionFlags, kAclConnection, {}, "Describes every command."},
    {"command|count", introspect_count, 2, kIntrospectionFlags, kAclConnection, {}, "Counts the commands."},
    {"command|docs", introspect_docs, -2, kIntrospectionFlags, kAclConnection, {}, "Says what commands are for."},
    {"command|getkeys", introspect_keys, -3, kIntrospectionFlags, kAclConnection, {}, "Picks the keys out of a command."},
    {"command|getkeysandflags", introspect_keys, -3, kIntrospectionFlags, kAclConnection, {}, "Picks the keys out of a command, and says how it uses them."},
    {"command|info", introspect_info, -2, kIntrospectionFlags, kAclConnection, {}, "Gives the arity, flags and keys of commands."},
    {"command|list", introspect_list, -2, kIntrospectionFlags, kAclConnection, {}, "Names the commands: all, or FILTERBY ACLCAT or PATTERN."},
    help_row("command|help", kAclConnection),
};
// clang-format on

}  // namespace

void add_command_commands(CommandTable& table) { table.add(kIntrospectionCommands, table); }

}  // namespace cowbell
