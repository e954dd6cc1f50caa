#pragma once

// The kinds of value that directives take. Errors are worded as Redis's are, since CONFIG SET
// passes them on.

#include <optional>

#include "server/config/directive.h"
#include "server/config/settings.h"

namespace cowbell::syntax {

// A count of bytes, with or without a unit: k, m and g are powers of 1000; kb, mb and gb of 1024.
std::optional<int64_t> parse_bytes(std::string_view word);
std::string join(Arguments words, std::string_view separator = " ");

Syntax yes_no(bool& value);
Syntax integer(int64_t& value, int64_t least = 0, int64_t most = INT64_MAX);
Syntax bytes(int64_t& value, int64_t least = 0, int64_t most = INT64_MAX);
Syntax permissions(int64_t& value);
Syntax text(std::string& value);
// `complaint` is the error for a path.
Syntax plain_name(std::string& value, std::string_view complaint);
Syntax directory(std::string& value);

Syntax indexed_choice(std::vector<std::string_view> names, std::function<size_t()> get,
                      std::function<void(size_t)> set);
// The names are in the order of the enumeration.
template <typename Enumeration>
Syntax choice(Enumeration& value, std::vector<std::string_view> names) {
  return indexed_choice(
      std::move(names), [&value] { return static_cast<size_t>(value); },
      [&value](size_t index) { value = static_cast<Enumeration>(index); });
}

Syntax addresses(std::vector<std::string>& value);
Syntax save_rules(std::vector<SaveRule>& value);
Syntax output_limits(NetworkSettings& value);
Syntax client_budget(ClientBudget& value);
Syntax primary_address(PrimaryAddress& value);
Syntax event_classes(uint32_t& value);
Syntax percentiles(std::vector<double>& value);
Syntax shutdown_flags(uint32_t& value);

}  // namespace cowbell::syntax
