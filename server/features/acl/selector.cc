#include "server/features/acl/selector.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/numbers.h"
#include "server/core/access_control.h"
#include "server/core/command_table.h"
#include "server/formats/resp/absent_commands.h"
#include "server/formats/resp/acl_categories.h"

namespace cowbell {
namespace {

// Such a pattern could not be written to a file and read back.
bool has_separator(std::string_view pattern) {
  return pattern.find_first_of(std::string_view(" \t\n\v\f\r\0", 7)) != pattern.npos;
}

Failure pattern_after_all(std::string_view things, std::string_view listed) {
  return fail(
      fmt::format("Adding a pattern after the * pattern (or the 'all{0}' flag) is not valid and "
                  "does not have any effect. Try "
                  "'reset{0}' to start with an empty list of {1}",
                  things, listed));
}

// Leaving a channel needs no permission.
Arguments channels_used_by(const KnownCommand& command, Arguments words) {
  if (!command.has(kPubSub)) return {};
  if (command.name.ends_with("publish")) return words.subspan(1, 1);
  const bool subscribes =
      command.name.ends_with("subscribe") && !command.name.ends_with("unsubscribe");
  return subscribes ? words.subspan(1) : Arguments();
}

}  // namespace

Selector::Selector(const CommandTable& commands, bool all_channels)
    : commands_(&commands), allowed_(commands.all().size()), all_channels_(all_channels) {}

Status Selector::apply(std::string_view rule) {
  const std::string lower = to_lower(rule);
  if (lower == "allkeys" || lower == "~*" || lower == "resetkeys") {
    all_keys_ = lower != "resetkeys";
    keys_.clear();
  } else if (lower == "allchannels" || lower == "&*" || lower == "resetchannels") {
    all_channels_ = lower != "resetchannels";
    channels_.clear();
  } else if (lower == "allcommands" || lower == "+@all" || lower == "nocommands" ||
             lower == "-@all") {
    starts_from_all_ = lower == "allcommands" || lower == "+@all";
    allowed_.assign(allowed_.size(), starts_from_all_);
    allowed_first_words_.clear();
    command_rules_.clear();
  } else if (lower == "alldbs") {
    databases_.reset();
  } else if (lower == "resetdbs") {
    databases_.emplace();
  } else if (lower.starts_with("db=")) {
    return set_databases(rule.substr(3));
  } else if (rule.starts_with('~') || rule.starts_with('%')) {
    return add_key_pattern(rule);
  } else if (rule.starts_with('&')) {
    return add_channel_pattern(rule.substr(1));
  } else if (rule.starts_with('+') || rule.starts_with('-')) {
    const std::string target = lower.substr(1);
    COWBELL_TRY(apply_command_rule(rule[0] == '+', target));
    std::erase_if(command_rules_, [&](std::string_view earlier) {
      return earlier.substr(1) == target || earlier.substr(1).starts_with(target + "|");
    });
    command_rules_.push_back(lower);
  } else {
    return fail("Syntax error");
  }
  return {};
}

Status Selector::add_key_pattern(std::string_view rule) {
  if (all_keys_) return pattern_after_all("keys", "patterns");
  const size_t tilde = rule.find('~');
  if (tilde == rule.npos) return fail("Syntax error");
  uint8_t permissions = tilde == 0 ? kMayReadAndWrite : 0;
  for (size_t i = 1; i < tilde; ++i) {
    const char letter = to_lower(rule[i]);
    if (letter != 'r' && letter != 'w') return fail("Syntax error");
    permissions |= letter == 'r' ? kMayRead : kMayWrite;
  }
  const std::string_view pattern = rule.substr(tilde + 1);
  if (permissions == 0 || has_separator(pattern)) return fail("Syntax error");
  auto known = std::find_if(keys_.begin(), keys_.end(),
                            [&](const KeyPattern& key) { return key.pattern == pattern; });
  if (known == keys_.end()) known = keys_.insert(known, {std::string(pattern), 0});
  known->permissions |= permissions;
  return {};
}

Status Selector::add_channel_pattern(std::string_view pattern) {
  if (all_channels_) return pattern_after_all("channels", "channels");
  if (has_separator(pattern)) return fail("Syntax error");
  if (std::find(channels_.begin(), channels_.end(), pattern) == channels_.end())
    channels_.emplace_back(pattern);
  return {};
}

Status Selector::set_databases(std::string_view numbers) {
  databases_.emplace();
  for (size_t start = 0, end = 0; end != numbers.npos; start = end + 1) {
    end = numbers.find(',', start);
    const int64_t number = parse_int64(numbers.substr(start, end - start)).value_or(-1);
    if (number < 0 || number > INT32_MAX) return fail("Syntax error");
    databases_->insert(number);
  }
  return {};
}

Status Selector::apply_command_rule(bool allow, std::string_view target) {
  const auto unknown = [] { return fail("Unknown command or category name in ACL"); };
  if (target.starts_with('@')) {
    const uint32_t category = category_named(target.substr(1));
    if (category == 0 && !is_absent_category(target.substr(1))) return unknown();
    for (const KnownCommand& command : commands_->all()) {
      if ((command.categories & category) != 0) set_allowed(command, allow);
    }
    return {};
  }
  if (const KnownCommand* command = commands_->find_by_name(target)) {
    set_allowed(*command, allow);
    return {};
  }
  // Files from Redis 8 may name these. The rule has nothing to act on.
  if (!why_command_is_absent(target).empty()) return {};
  const size_t bar = target.rfind('|');
  const KnownCommand* command =
      allow && bar != target.npos ? commands_->find_by_name(target.substr(0, bar)) : nullptr;
  if (command == nullptr) return unknown();
  if (command->container != nullptr)
    return fail("Allowing first-arg of a subcommand is not supported");
  const std::string_view first_word = target.substr(bar + 1);
  if (first_word.empty() || has_separator(first_word)) return fail("Syntax error");
  if (!command->subcommands.empty()) return unknown();
  allowed_first_words_[command->id].emplace(first_word);
  return {};
}

void Selector::set_allowed(const KnownCommand& command, bool allow) {
  allowed_[command.id] = allow;
  allowed_first_words_.erase(command.id);
  for (const KnownCommand* subcommand : command.subcommands) allowed_[subcommand->id] = allow;
}

bool Selector::allows_command(const KnownCommand& command, Arguments words) const {
  if (allowed_[command.id] || command.has(kNoAuth)) return true;
  const auto first_words = allowed_first_words_.find(command.id);
  return first_words != allowed_first_words_.end() && words.size() > 1 &&
         first_words->second.contains(to_lower(words[1]));
}

bool Selector::allows_key(std::string_view key, uint16_t flags) const {
  const int needed = ((flags & kKeyAccess) != 0 ? kMayRead : 0) |
                     ((flags & (kKeyInsert | kKeyUpdate | kKeyDelete)) != 0 ? kMayWrite : 0);
  return std::any_of(keys_.begin(), keys_.end(), [&](const KeyPattern& allowed) {
    return (allowed.permissions & needed) == needed && glob_matches(allowed.pattern, key);
  });
}

bool Selector::allows_channel(std::string_view channel, bool is_pattern) const {
  return all_channels_ ||
         std::any_of(channels_.begin(), channels_.end(), [&](const std::string& allowed) {
           return is_pattern ? allowed == channel : glob_matches(allowed, channel);
         });
}

bool Selector::reads_all_keys() const {
  return all_keys_ || std::any_of(keys_.begin(), keys_.end(), [](const KeyPattern& allowed) {
           return allowed.pattern == "*" && (allowed.permissions & kMayRead) != 0;
         });
}

bool Selector::allows_everything() const {
  return all_keys_ && all_channels_ && !databases_ &&
         std::find(allowed_.begin(), allowed_.end(), false) == allowed_.end();
}

std::optional<Denial> Selector::check_databases(const KnownCommand& command, Arguments words,
                                                int database) const {
  const Denial whole{Denial::Reason::kDatabase, command.name};
  if (command.name == "flushall") return whole;
  std::vector<std::string_view> named;
  const bool names_all = command.name == "select" || command.name == "swapdb";
  if (names_all) named.assign(words.begin() + 1, words.end());
  if (command.name == "move") named.push_back(words[2]);
  for (size_t i = 3; command.name == "copy" && i + 1 < words.size(); ++i) {
    if (equals_ignoring_case(words[i], "db")) named.push_back(words[++i]);
  }
  for (const std::string_view word : named) {
    const std::optional<int64_t> number = parse_int64(word);
    if (number && !databases_->contains(*number)) return Denial{Denial::Reason::kDatabase, word};
  }
  const bool has_keys = command.keys[0].kind != KeySpec::Kind::kNone && !command.has(kPubSub);
  const bool uses_data =
      has_keys || (command.categories & (kAclKeyspace | kAclRead | kAclWrite)) != 0;
  if (names_all || !uses_data || database == kDatabaseNotKnown) return std::nullopt;
  return databases_->contains(database) ? std::nullopt : std::optional(whole);
}

std::optional<Denial> Selector::check(const KnownCommand& command, Arguments words,
                                      int database) const {
  if (databases_) {
    if (const auto denial = check_databases(command, words, database)) return denial;
  }
  if (!allows_command(command, words)) return Denial{Denial::Reason::kCommand, command.name};
  std::optional<Denial> denial;
  if (!all_keys_) {
    command.for_each_key(words, [&](std::string_view key, uint16_t flags) {
      if (!denial && !allows_key(key, flags)) denial = {Denial::Reason::kKey, key};
    });
  }
  if (denial) return denial;
  for (const std::string_view channel : channels_used_by(command, words)) {
    if (!allows_channel(channel, command.name == "psubscribe"))
      return Denial{Denial::Reason::kChannel, channel};
  }
  return std::nullopt;
}

std::string Selector::describe_commands() const {
  std::string rules = starts_from_all_ ? "+@all" : "-@all";
  // Replaying them shows which have no effect.
  Selector replay(*commands_, false);
  replay.allowed_.assign(allowed_.size(), starts_from_all_);
  for (const std::string& rule : command_rules_) {
    const std::vector<bool> before = replay.allowed_;
    const bool had_first_words = !replay.allowed_first_words_.empty();
    replay.apply_command_rule(rule[0] == '+', std::string_view(rule).substr(1));
    if (replay.allowed_ != before || had_first_words || !replay.allowed_first_words_.empty())
      rules += " " + rule;
  }
  return rules;
}

std::string Selector::describe_keys() const {
  std::string rules = all_keys_ ? "~*" : "";
  for (const KeyPattern& key : keys_) {
    // Read back, "~*" would forbid the patterns after it. "%RW~*" means the same and does not.
    const char* both = key.pattern == "*" && keys_.size() > 1 ? "%RW" : "";
    const char* prefix = key.permissions == kMayRead    ? "%R"
                         : key.permissions == kMayWrite ? "%W"
                                                        : both;
    rules += fmt::format("{}{}~{}", rules.empty() ? "" : " ", prefix, key.pattern);
  }
  return rules;
}

std::string Selector::describe_channels() const {
  std::string rules = all_channels_ ? "&*" : "";
  for (const std::string& channel : channels_) rules += (rules.empty() ? "&" : " &") + channel;
  return rules;
}

std::string Selector::describe_databases() const {
  if (!databases_) return "";
  std::string rule;
  for (const int64_t number : *databases_)
    rule += (rule.empty() ? "db=" : ",") + std::to_string(number);
  return rule.empty() ? "resetdbs" : rule;
}

std::string Selector::describe() const {
  std::string rules;
  for (const std::string& part :
       {describe_keys(), std::string(all_channels_ ? "" : "resetchannels"), describe_channels(),
        describe_databases()}) {
    if (!part.empty()) rules += part + " ";
  }
  return rules + describe_commands();
}

}  // namespace cowbell
