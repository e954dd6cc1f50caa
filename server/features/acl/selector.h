#pragma once

// One set of commands, keys and channels. A request must fit wholly within one of a user's sets.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/result.h"
#include "common/text.h"

namespace cowbell {

class CommandTable;
struct KnownCommand;

struct Denial {
  // A later reason says more, and is preferred when selectors disagree.
  enum class Reason : uint8_t { kDatabase, kCommand, kKey, kAuth, kChannel };

  Reason reason;
  std::string_view object;  // The command's name, the key, the channel or the database.
};

class Selector {
 public:
  Selector(const CommandTable& commands, bool all_channels);

  // A rule that fails may have been applied in part. Errors are Redis's.
  Status apply(std::string_view rule);

  std::optional<Denial> check(const KnownCommand& command, Arguments words, int database) const;
  bool allows_command(const KnownCommand& command, Arguments words) const;
  bool allows_channel(std::string_view channel, bool is_pattern) const;
  bool reads_all_keys() const;
  bool allows_everything() const;

  // As rules that would give the same selector.
  std::string describe_commands() const;
  std::string describe_keys() const;
  std::string describe_channels() const;
  // Empty if it has them all.
  std::string describe_databases() const;
  std::string describe() const;

 private:
  enum Permission : uint8_t { kMayRead = 1, kMayWrite = 2, kMayReadAndWrite = 3 };
  struct KeyPattern {
    std::string pattern;
    uint8_t permissions;
  };

  Status add_key_pattern(std::string_view rule);
  Status add_channel_pattern(std::string_view pattern);
  Status set_databases(std::string_view numbers);
  std::optional<Denial> check_databases(const KnownCommand& command, Arguments words,
                                        int database) const;
  Status apply_command_rule(bool allow, std::string_view target);
  void set_allowed(const KnownCommand& command, bool allow);
  bool allows_key(std::string_view key, uint16_t flags) const;

  const CommandTable* commands_;
  std::vector<bool> allowed_;  // By command id.
  // For commands that are otherwise denied, such as "+select|0". In lower case.
  std::map<size_t, std::set<std::string>> allowed_first_words_;
  bool starts_from_all_ = false;
  std::vector<std::string> command_rules_;  // Those since the last +@all or -@all that still count.
  bool all_keys_ = false;
  std::vector<KeyPattern> keys_;
  bool all_channels_;
  std::vector<std::string> channels_;
  std::optional<std::set<int64_t>> databases_;  // Unless it has them all.
};

}  // namespace cowbell
