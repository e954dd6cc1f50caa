#include "agent/sources/info.h"

#include <cmath>

#include "agent/sources/split.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

Info::Fields split_fields(std::string_view text, std::string_view between, char within) {
  Info::Fields fields;
  for (std::string_view field : split_at(text, between)) {
    if (field.ends_with('\r')) field.remove_suffix(1);
    const size_t mark = field.find(within);
    if (mark == std::string_view::npos || field.starts_with('#')) continue;
    fields.emplace(field.substr(0, mark), field.substr(mark + 1));
  }
  return fields;
}

}  // namespace

Info Info::parse(std::string_view reply) {
  Info info;
  info.fields_ = split_fields(reply, "\n", ':');
  return info;
}

Info Info::parse_pairs(std::string_view value) {
  Info info;
  info.fields_ = split_fields(value, ",", '=');
  return info;
}

std::string_view Info::text(std::string_view field) const {
  const auto found = fields_.find(field);
  return found == fields_.end() ? std::string_view() : found->second;
}

std::optional<double> Info::number(std::string_view field) const {
  const std::optional<double> value = parse_double(text(field));
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<int64_t> Info::integer(std::string_view field) const {
  return parse_int64(text(field));
}

std::vector<Info::Row> Info::rows(std::string_view prefix) const {
  std::vector<Row> rows;
  for (auto at = fields_.lower_bound(prefix); at != fields_.end() && at->first.starts_with(prefix);
       ++at) {
    rows.push_back({at->first.substr(prefix.size()), parse_pairs(at->second)});
  }
  return rows;
}

std::vector<Info::Row> Info::numbered_rows(std::string_view prefix) const {
  std::vector<Row> numbered = rows(prefix);
  std::erase_if(numbered, [](const Row& row) { return !parse_int64(row.name); });
  return numbered;
}

std::string_view Info::product() const {
  if (fields_.contains("cowbell_version")) return "cowbell";
  return fields_.contains("valkey_version") ? "valkey" : "redis";
}

std::string_view Info::version() const { return text(std::string(product()) + "_version"); }

std::string_view Info::mode() const {
  return text(fields_.contains("redis_mode") ? "redis_mode" : "server_mode");
}

int64_t Info::sum_over_databases(std::string_view name) const {
  uint64_t sum = 0;
  for (const Row& database : numbered_rows("db")) sum += database.values.integer(name).value_or(0);
  return static_cast<int64_t>(sum);
}

}  // namespace cowbell::agent
