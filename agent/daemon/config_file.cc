#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "agent/daemon/settings.h"
#include "agent/sources/split.h"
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
  if (const auto* on = node.as_boolean()) return on->get() ? "true" : "false";
  if (!node.is_array()) return std::nullopt;
  std::string joined;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return std::nullopt;
    joined += (joined.empty() ? "" : ",") + item.as_string()->get();
  }
  return joined;
}

struct TableKind {
  const char* name;
  std::string_view keys;
};

constexpr TableKind kTargetTable{"target",
                                 "url name labels password-file tls-ca tls-cert tls-key "
                                 "tls-server-name unit container pod namespace pid-file"};
constexpr TableKind kDiscoveredTable{"discovered",
                                     "user unit container pod namespace port username "
                                     "password-file tls-ca tls-cert tls-key tls-server-name labels "
                                     "tune ignore"};
constexpr TableKind kScrapeTable{"scrape",
                                 "url password-file tls-ca tls-cert tls-key tls-server-name"};

// `kind` is null at the top of the file.
Status take_option(const std::string& path, const toml::key& key, const toml::node& node,
                   const TableKind* kind, OptionTexts& options) {
  const std::string name = option_name(key);
  if (name == "password") {
    return fail_at(path, key.source(), "a password goes in the file that password-file names");
  }
  const bool is_option = std::any_of(option_specs().begin(), option_specs().end(),
                                     [&](const OptionSpec& known) { return known.name == name; });
  const auto keys = split_at(kind != nullptr ? kind->keys : "", " ");
  if (kind != nullptr ? std::find(keys.begin(), keys.end(), name) == keys.end() : !is_option) {
    return fail_at(path, key.source(),
                   is_option ? fmt::format("{} belongs above the first [[{}]]", name, kind->name)
                             : "unknown key " + quote(key.str()));
  }
  const auto take = [&](const std::string& as, const toml::node& value) -> Status {
    const std::optional<std::string> text = option_text(value);
    if (!text) return fail_at(path, key.source(), as + " takes a string or a whole number");
    if (!options.emplace(as, *text).second)
      return fail_at(path, key.source(), as + " is set twice");
    return {};
  };
  if (name != "labels") return take(name, node);
  if (!node.is_table()) return fail_at(path, key.source(), R"(labels is { NAME = "VALUE", ... })");
  for (const auto& [label, value] : *node.as_table()) {
    COWBELL_TRY(take("labels." + std::string(label.str()), value));
  }
  return {};
}

// A URL, a table, or a list of either.
Status take_tables(const std::string& path, const toml::node& node, const TableKind& kind,
                   std::vector<OptionTexts>& tables) {
  if (const auto* list = node.as_array()) {
    for (const toml::node& item : *list) COWBELL_TRY(take_tables(path, item, kind, tables));
    return {};
  }
  OptionTexts& options = tables.emplace_back();
  if (const auto* table = node.as_table()) {
    for (const auto& [key, value] : *table)
      COWBELL_TRY(take_option(path, key, value, &kind, options));
  }
  if (&kind == &kDiscoveredTable) {
    return node.is_table()
               ? Status()
               : fail_at(path, node.source(),
                         "[[discovered]] is a table; discover = true turns discovery on");
  }
  if (const auto* url = node.as_string()) options["url"] = url->get();
  if (!options["url"].empty()) return {};
  return fail_at(path, node.source(), fmt::format("a {} needs a url", kind.name));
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
    const std::string name = option_name(key);
    if (name == "target" || name == "targets") {
      COWBELL_TRY(take_tables(path, value, kTargetTable, given.targets));
    } else if (name == "discovered") {
      COWBELL_TRY(take_tables(path, value, kDiscoveredTable, given.discovered));
    } else if (name == "scrape") {
      COWBELL_TRY(take_tables(path, value, kScrapeTable, given.scrapes));
    } else {
      COWBELL_TRY(take_option(path, key, value, nullptr, given.options));
    }
  }
  return given;
}

}  // namespace cowbell::agent
