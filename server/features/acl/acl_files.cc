// Users as redis.conf and the ACL file hold them.

#include <fmt/core.h>

#include <algorithm>

#include "server/config/config.h"
#include "server/config/config_text.h"
#include "server/config/settings.h"
#include "server/core/command_table.h"
#include "server/features/acl/acl.h"

namespace cowbell {
namespace {

// A rule that is not understood may be a password, or the second half of one.
std::string explain_bad_rule(const User::BadRule& bad, const std::vector<std::string>& values) {
  if (bad.reason.empty()) return "a selector's parenthesis is never closed";
  if (bad.rule.starts_with('+') || bad.rule.starts_with("-@"))
    return fmt::format("{}: {}", bad.rule, bad.reason);
  const auto place = std::find(values.begin() + 1, values.end(), bad.rule);
  if (place == values.end()) return "in a selector: " + bad.reason;
  return fmt::format("rule {}: {}", place - values.begin(), bad.reason);
}

}  // namespace

Status Acl::start() {
  // Registered after the listeners that can fail: undoing this one would lose the passwords that
  // ACL rules gave.
  config_.on_change({"requirepass"}, [this]() -> Status {
    users_.at("default").set_password(settings_.security.requirepass);
    review_clients();
    return {};
  });
  const SecuritySettings& settings = settings_.security;
  for (const DeferredLine& line : settings.renamed_commands) {
    if (!commands_.rename(line.values[0], line.values[1])) {
      return fail(line.origin + ": rename-command: no such command, or the new name is taken");
    }
  }
  if (settings.aclfile.empty()) return load(settings.users);
  if (settings.users.empty()) return load_file();
  return fail(settings.users[0].origin +
              ": user: declare users either here or in the aclfile, not in both");
}

Status Acl::load(const std::vector<DeferredLine>& lines) {
  Users loaded;
  std::map<std::string, std::string> files;
  for (const DeferredLine& line : lines) {
    const std::string& name = line.values[0];
    if (!is_valid_user_name(name))
      return fail(line.origin + ": a user's name cannot be empty or hold spaces");
    // CONFIG REWRITE repeats the users of an included file.
    const std::string file = line.origin.substr(0, line.origin.rfind(':'));
    if (std::exchange(files[name], file) != file) loaded.erase(name);
    const auto [user, is_new] = loaded.try_emplace(name, name, commands_, settings_.security);
    if (!is_new) return fail(fmt::format("{}: Duplicate user '{}' found", line.origin, name));
    if (const auto bad = user->second.apply(
            std::vector<std::string_view>(line.values.begin() + 1, line.values.end()))) {
      return fail(
          fmt::format("{}: user {}: {}", line.origin, name, explain_bad_rule(*bad, line.values)));
    }
  }
  loaded.emplace("default", initial_default_user());

  for (auto user = users_.begin(); user != users_.end();) {
    const std::string name = user++->first;
    if (!loaded.contains(name)) delete_user(name);
  }
  for (auto& [name, user] : loaded) users_.insert_or_assign(name, std::move(user));
  review_clients();
  return {};
}

Status Acl::load_file() {
  const std::string& path = settings_.security.aclfile;
  const Result<std::string> text = read_config_file(path);
  COWBELL_TRY(text);
  std::vector<DeferredLine> lines;
  size_t number = 0;
  for (const std::string_view line : split_lines(*text)) {
    std::string origin = fmt::format("{}:{}", path, ++number);
    if (is_blank_or_comment(line)) continue;
    const std::vector<std::string_view> words = split_rules(line);
    if (words.size() < 2 || !equals_ignoring_case(words[0], "user")) {
      return fail(origin + " should start with user keyword followed by the username");
    }
    lines.push_back({{words.begin() + 1, words.end()}, std::move(origin)});
  }
  return load(lines);
}

Status Acl::save_file() const {
  std::string text;
  for (const auto& [name, user] : users_) text += "user " + user.describe() + "\n";
  return replace_config_file(settings_.security.aclfile, text);
}

std::vector<std::string> Acl::config_lines() const {
  std::vector<std::string> lines;
  if (!settings_.security.aclfile.empty()) return lines;
  for (const auto& [name, user] : users_) {
    const std::string rules = user.describe();
    // Such a line would override a later edit of requirepass.
    if (name == "default" && rules == initial_default_user().describe()) continue;
    std::string& line = lines.emplace_back();
    for (const std::string_view word : split_rules(rules)) {
      line += line.empty() ? "" : " ";
      line += word.find_first_of("\"'") == word.npos ? std::string(word) : quote(word);
    }
  }
  return lines;
}

}  // namespace cowbell
