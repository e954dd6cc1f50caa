#include "agent/cli/migration/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/formats/resp/absent_commands.h"
#include "server/formats/resp/acl_categories.h"
#include "server/formats/resp/command_syntax.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestNameShown = 200;

// Text from another server or its files, made fit for one line.
std::string shown_name(std::string_view name) {
  const std::string quoted = quote(name.substr(0, kLongestNameShown));
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

void MigrationReport::count_command(std::string_view name, uint64_t calls) {
  if (calls != 0 && find_command_syntax(name) == nullptr) absent_calls_[shown_name(name)] += calls;
}

void MigrationReport::count_key(std::string_view type, std::string_view key, int64_t database) {
  for (const std::string_view held : {"none", "string", "list", "set", "zset", "hash", "stream"}) {
    if (type == held) return;
  }
  ForeignKeys& keys = foreign_keys_[shown_name(type)];
  if (keys.count++ == 0)
    keys.example = fmt::format("\"{}\" in database {}", shown_name(key), database);
}

// Only the rules on commands can fail to carry over. No other is shown, since it may be a password.
void MigrationReport::check_user(std::string_view name, Arguments rules) {
  for (std::string_view rule : rules) {
    if (rule.starts_with('(')) rule.remove_prefix(1);
    if (rule.ends_with(')')) rule.remove_suffix(1);
    if (!rule.starts_with('+') && !rule.starts_with('-')) continue;
    const std::string target = to_lower(rule.substr(1));
    const bool is_category = target.starts_with('@');
    const std::string_view bare = std::string_view(target).substr(is_category ? 1 : 0);
    const bool is_absent =
        is_category ? is_absent_category(bare) : !why_command_is_absent(bare).empty();
    // A rule may allow one first argument of a command that has no subcommands.
    const std::string first(bare.substr(0, bare.find('|')));
    const bool is_served = is_category ? bare == "all" || category_named(bare) != 0
                                       : find_command_syntax(bare) != nullptr ||
                                             (find_command_syntax(first) != nullptr &&
                                              find_command_syntax(first + "|help") == nullptr);
    if (is_served) continue;
    add({is_absent ? MigrationFinding::Weight::kNote : MigrationFinding::Weight::kObstacle, "acl",
         fmt::format("{} {}", shown_name(name), shown_name(rule)),
         is_absent ? "it is accepted, and has nothing to act on"
                   : "Cowbell does not know the name"});
  }
}

void MigrationReport::check_user_line(std::string_view line) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; end != line.npos; start = end + 1) {
    end = line.find_first_of(" \t", start);
    if (start != std::min(end, line.size())) words.push_back(line.substr(start, end - start));
  }
  if (words.size() > 2) check_user(words[1], Arguments(words).subspan(2));
}

std::vector<MigrationFinding> MigrationReport::findings() const {
  std::vector<MigrationFinding> all = findings_;
  for (const auto& [name, calls] : absent_calls_) {
    const std::string_view why = why_command_is_absent(name);
    all.push_back(
        {MigrationFinding::Weight::kObstacle, "command", name,
         fmt::format("{} call(s); Cowbell has no {}", calls, why.empty() ? "such command" : why)});
  }
  for (const auto& [type, keys] : foreign_keys_) {
    all.push_back({MigrationFinding::Weight::kObstacle, "type", type,
                   fmt::format("{} key(s), such as {}", keys.count, keys.example)});
  }
  std::ranges::stable_sort(all, {}, &MigrationFinding::weight);
  return all;
}

}  // namespace cowbell::agent
