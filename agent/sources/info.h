#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell::agent {

// Named values from a server: an INFO reply, or one of its "a=1,b=2" values.
class Info {
 public:
  using Fields = std::map<std::string, std::string, std::less<>>;
  struct Row;

  static Info parse(std::string_view reply);
  static Info parse_pairs(std::string_view value);

  // Empty if the field is absent.
  std::string_view text(std::string_view field) const;
  std::optional<double> number(std::string_view field) const;
  std::optional<int64_t> integer(std::string_view field) const;
  bool flag(std::string_view field) const { return text(field) == "1"; }
  const Fields& fields() const { return fields_; }
  // The fields that begin with `prefix`, such as "cmdstat_", and those where a number follows it.
  std::vector<Row> rows(std::string_view prefix) const;
  std::vector<Row> numbered_rows(std::string_view prefix) const;

  // "cowbell", "valkey" or "redis", and that product's own version.
  std::string_view product() const;
  std::string_view version() const;
  // "standalone", "cluster" or "sentinel".
  std::string_view mode() const;
  // Over all databases.
  int64_t keys() const { return sum_over_databases("keys"); }
  int64_t keys_with_ttl() const { return sum_over_databases("expires"); }

 private:
  int64_t sum_over_databases(std::string_view name) const;

  Fields fields_;
};

struct Info::Row {
  std::string name;  // What follows the prefix.
  Info values;
};

}  // namespace cowbell::agent
