#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "agent/daemon/settings.h"
#include "common/kernel.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

Failure fail_at(const std::string& path, const toml::source_region& where, std::string_view what) {
  return fail(fmt::format("{}, line {}: {}", path, where.begin.line, what));
}

std::string option_name(const toml::key& key) {
  std::string name = to_lower(key.str());
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

std::optional<std::string> option_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (!node.is_array()) return std::nullopt;
  std::string joined;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return std::nullopt;
    joined += (joined.empty() ? "" : ",") + item.as_string()->get();
  }
  return joined;
}

Status take_option(const std::string& path, const toml::key& key, const toml::node& node,
                   bool in_target, OptionTexts& options) {
  const std::string name = option_name(key);
  const auto spec = std::find_if(option_specs().begin(), option_specs().end(),
                                 [&](const OptionSpec& known) { return known.name == name; });
  if (name == "password") {
    return fail_at(path, key.source(), "a password goes in the file that password-file names");
  }
  if (spec == option_specs().end() && !(in_target && name == "url")) {
    return fail_at(path, key.source(), "unknown key " + quote(key.str()));
  }
  if (in_target && spec != option_specs().end() && !spec->per_target) {
    return fail_at(path, key.source(), name + " belongs above the first [[target]]");
  }
  const std::optional<std::string> text = option_text(node);
  if (!text) return fail_at(path, key.source(), name + " takes a string or a whole number");
  if (!options.emplace(name, *text).second)
    return fail_at(path, key.source(), name + " is set twice");
  return {};
}

// A URL, a table, or a list of either.
Status take_targets(const std::string& path, const toml::node& node,
                    std::vector<OptionTexts>& targets) {
  if (const auto* list = node.as_array()) {
    for (const toml::node& item : *list) COWBELL_TRY(take_targets(path, item, targets));
    return {};
  }
  OptionTexts& target = targets.emplace_back();
  if (const auto* url = node.as_string()) target["url"] = url->get();
  if (const auto* table = node.as_table()) {
    for (const auto& [key, value] : *table)
      COWBELL_TRY(take_option(path, key, value, true, target));
  }
  if (target["url"].empty()) return fail_at(path, node.source(), "a target needs a url");
  return {};
}

}  // namespace

Result<GivenOptions> read_config_file(const std::string& path) {
  const Result<std::string> text = read_file(path);
  COWBELL_TRY(text);
  toml::table table;
  try {
    table = toml::parse(*text);
  } catch (const toml::parse_error& error) {
    return fail_at(path, error.source(), error.description());
  }
  GivenOptions given;
  for (const auto& [key, value] : table) {
    const bool is_target = option_name(key) == "target" || option_name(key) == "targets";
    COWBELL_TRY(is_target ? take_targets(path, value, given.targets)
                          : take_option(path, key, value, false, given.options));
  }
  return given;
}

}  // namespace cowbell::agent
