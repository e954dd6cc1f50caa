#include "server/features/acl/user.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "server/config/admin_settings.h"

namespace cowbell {
namespace {

constexpr size_t kPasswordHashDigits = size_t{2} * SHA256_DIGEST_LENGTH;

std::string hash_password(std::string_view password) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(password.data()), password.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace

bool is_valid_user_name(std::string_view name) {
  return !name.empty() && name.find_first_of(std::string_view(" \t\n\v\f\r\0", 7)) == name.npos;
}

std::vector<std::string_view> split_rules(std::string_view text) {
  std::vector<std::string_view> rules;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(" \t"), text.size());
    if (end > 0) rules.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return rules;
}

User::User(std::string name, const CommandTable& commands, const SecuritySettings& settings)
    : name_(std::move(name)),
      commands_(&commands),
      settings_(&settings),
      selectors_{new_selector()} {}

Selector User::new_selector() const {
  return {*commands_, settings_->acl_pubsub_default == DefaultChannels::kAll};
}

std::optional<User::BadRule> User::apply(Arguments rules) {
  User changed = *this;
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string_view first = rules[i];
    std::string rule(first);
    // A selector may be spread over several words.
    while (rule.starts_with('(') && !rule.ends_with(')')) {
      if (++i == rules.size()) return BadRule{std::string(first), ""};
      rule.append(" ").append(rules[i]);
    }
    if (const Status status = changed.apply_rule(rule); !status)
      return BadRule{rule, status.error().message};
  }
  *this = std::move(changed);
  unrestricted_ = selectors_[0].allows_everything();
  return std::nullopt;
}

Status User::apply_rule(std::string_view rule) {
  if (rule.empty()) return {};
  const std::string lower = to_lower(rule);
  if (lower == "on" || lower == "off") {
    enabled_ = lower == "on";
  } else if (lower == "nopass" || lower == "resetpass") {
    no_password_ = lower == "nopass";
    password_hashes_.clear();
  } else if (lower == "skip-sanitize-payload") {
    sanitize_flag_ = "skip-sanitize-payload";
  } else if (lower == "sanitize-payload") {
    sanitize_flag_ = "sanitize-payload";
  } else if (lower == "clearselectors") {
    selectors_.erase(selectors_.begin() + 1, selectors_.end());
  } else if (lower == "reset") {
    *this = User(name_, *commands_, *settings_);
    sanitize_flag_ = "sanitize-payload";
  } else if (rule[0] == '(') {
    Selector& selector = selectors_.emplace_back(new_selector());
    for (const std::string_view inner : split_rules(rule.substr(1, rule.size() - 2)))
      COWBELL_TRY(selector.apply(inner));
  } else if (std::string_view("><#!").find(rule[0]) != rule.npos) {
    return apply_password_rule(rule[0], rule.substr(1));
  } else {
    return selectors_[0].apply(rule);
  }
  return {};
}

Status User::apply_password_rule(char sign, std::string_view text) {
  const bool hashed = sign == '#' || sign == '!';
  if (hashed && (text.size() != kPasswordHashDigits ||
                 text.find_first_not_of("0123456789abcdef") != text.npos)) {
    return fail(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal "
        "characters");
  }
  std::string hash = hashed ? std::string(text) : hash_password(text);
  const auto known = std::find(password_hashes_.begin(), password_hashes_.end(), hash);
  if (sign == '>' || sign == '#') {
    if (known == password_hashes_.end()) password_hashes_.push_back(std::move(hash));
    no_password_ = false;
  } else if (known != password_hashes_.end()) {
    password_hashes_.erase(known);
  } else {
    return fail("The password you are trying to remove from the user does not exist");
  }
  return {};
}

void User::set_password(std::string_view password) {
  no_password_ = password.empty();
  password_hashes_.clear();
  if (!no_password_) password_hashes_.push_back(hash_password(password));
}

bool User::accepts(std::string_view password) const {
  const std::string hash = hash_password(password);
  bool matches = no_password_;
  for (const std::string& known : password_hashes_)
    matches |= CRYPTO_memcmp(known.data(), hash.data(), hash.size()) == 0;
  return enabled_ && matches;
}

std::optional<Denial> User::check(const KnownCommand& command, Arguments words,
                                  int database) const {
  std::optional<Denial> best;
  for (const Selector& selector : selectors_) {
    const std::optional<Denial> denial = selector.check(command, words, database);
    if (!denial) return std::nullopt;
    if (!best || denial->reason > best->reason) best = denial;
  }
  return best;
}

bool User::allows_channel(std::string_view channel, bool is_pattern) const {
  return std::any_of(selectors_.begin(), selectors_.end(), [&](const Selector& selector) {
    return selector.allows_channel(channel, is_pattern);
  });
}

bool User::may_read_any_key_with(const KnownCommand& command, Arguments words, int database) const {
  return std::any_of(selectors_.begin(), selectors_.end(), [&](const Selector& selector) {
    return selector.reads_all_keys() && !selector.check(command, words, database);
  });
}

std::vector<std::string_view> User::flags() const {
  std::vector<std::string_view> flags{enabled_ ? "on" : "off"};
  if (no_password_) flags.emplace_back("nopass");
  if (!sanitize_flag_.empty()) flags.push_back(sanitize_flag_);
  return flags;
}

std::string User::describe() const {
  std::string text = name_;
  for (const std::string_view flag : flags()) text.append(" ").append(flag);
  for (const std::string& hash : password_hashes_) text += " #" + hash;
  text += " " + selectors_[0].describe();
  for (size_t i = 1; i < selectors_.size(); ++i) text += " (" + selectors_[i].describe() + ")";
  return text;
}

}  // namespace cowbell
