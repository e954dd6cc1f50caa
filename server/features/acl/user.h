#pragma once

#include <string>
#include <vector>

#include "server/core/access_control.h"
#include "server/features/acl/selector.h"

namespace cowbell {

struct SecuritySettings;

class User final : public Principal {
 public:
  struct BadRule {
    std::string rule;    // It may hold a password.
    std::string reason;  // Empty if the rule opens a selector that is never closed.
  };

  // Switched off, and allowed nothing.
  User(std::string name, const CommandTable& commands, const SecuritySettings& settings);

  // Applies all the rules or none.
  std::optional<BadRule> apply(Arguments rules);
  // Makes this the only password. An empty one means that any will do.
  void set_password(std::string_view password);

  const std::string& name() const override { return name_; }
  bool enabled() const { return enabled_; }
  bool needs_no_password() const { return no_password_; }
  bool accepts(std::string_view password) const;

  std::optional<Denial> check(const KnownCommand& command, Arguments words, int database) const;
  bool allows_channel(std::string_view channel, bool is_pattern) const;
  bool permits(const KnownCommand& command, Arguments words, int database) const override {
    return !check(command, words, database);
  }
  bool may_read_any_key_with(const KnownCommand& command, Arguments words,
                             int database) const override;

  std::vector<std::string_view> flags() const;
  const std::vector<std::string>& password_hashes() const { return password_hashes_; }
  // The first is the one that rules outside parentheses change.
  const std::vector<Selector>& selectors() const { return selectors_; }
  // Its name, and rules that would give the same user.
  std::string describe() const;

 private:
  Selector new_selector() const;
  Status apply_rule(std::string_view rule);
  Status apply_password_rule(char sign, std::string_view text);

  bool enabled_ = false;
  bool no_password_ = false;
  std::string name_;
  const CommandTable* commands_;
  const SecuritySettings* settings_;
  // Remembered for files that are shared with Redis. Payloads are always checked here.
  std::string_view sanitize_flag_;
  std::vector<std::string> password_hashes_;  // SHA-256, in hexadecimal.
  std::vector<Selector> selectors_;
};

bool is_valid_user_name(std::string_view name);
// Splits on spaces and tabs. Rules have no quoting.
std::vector<std::string_view> split_rules(std::string_view text);

}  // namespace cowbell
