#include "server/config/syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/numbers.h"

namespace cowbell::syntax {
namespace {

Status store_in_range(int64_t& value, int64_t parsed, int64_t least, int64_t most) {
  if (parsed < least || parsed > most) {
    return fail(fmt::format("argument must be between {} and {} inclusive", least, most));
  }
  value = parsed;
  return {};
}

// In the largest unit that holds it exactly.
std::string with_unit(int64_t count) {
  for (const auto& [shift, unit] : {std::pair{30, "gb"}, {20, "mb"}, {10, "kb"}}) {
    if (count != 0 && count % (int64_t{1} << shift) == 0)
      return std::to_string(count >> shift) + unit;
  }
  return std::to_string(count);
}

std::string spaced(const std::vector<std::string>& words) {
  return join(std::vector<std::string_view>(words.begin(), words.end()));
}

bool means_none(Arguments words) { return words.size() == 1 && words[0].empty(); }

}  // namespace

std::optional<int64_t> parse_bytes(std::string_view word) {
  static constexpr std::array<std::pair<std::string_view, int64_t>, 8> kUnits{{{"", 1},
                                                                               {"b", 1},
                                                                               {"k", 1000},
                                                                               {"kb", 1 << 10},
                                                                               {"m", 1000000},
                                                                               {"mb", 1 << 20},
                                                                               {"g", 1000000000},
                                                                               {"gb", 1 << 30}}};
  int64_t count = 0;
  const auto digits = std::from_chars(word.data(), word.data() + word.size(), count);
  if (digits.ec != std::errc() || word.starts_with('-')) return std::nullopt;
  for (const auto& [unit, factor] : kUnits) {
    if (equals_ignoring_case(unit, word.substr(digits.ptr - word.data())) &&
        count <= INT64_MAX / factor) {
      return count * factor;
    }
  }
  return std::nullopt;
}

std::string join(Arguments words, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < words.size(); ++i) joined.append(i == 0 ? "" : separator).append(words[i]);
  return joined;
}

Syntax yes_no(bool& value) {
  return {[&value](Arguments words) -> Status {
            const bool yes = equals_ignoring_case(words[0], "yes");
            if (!yes && !equals_ignoring_case(words[0], "no"))
              return fail("argument must be 'yes' or 'no'");
            value = yes;
            return {};
          },
          [&value] { return value ? "yes" : "no"; }};
}

Syntax integer(int64_t& value, int64_t least, int64_t most) {
  return {[&value, least, most](Arguments words) -> Status {
            const std::optional<int64_t> parsed = parse_int64(words[0]);
            if (!parsed) return fail("argument couldn't be parsed into an integer");
            return store_in_range(value, *parsed, least, most);
          },
          [&value] { return std::to_string(value); }};
}

Syntax bytes(int64_t& value, int64_t least, int64_t most) {
  return {[&value, least, most](Arguments words) -> Status {
            const std::optional<int64_t> parsed = parse_bytes(words[0]);
            if (!parsed) return fail("argument must be a memory value");
            return store_in_range(value, *parsed, least, most);
          },
          [&value] { return std::to_string(value); }, false,
          [&value] { return std::vector{with_unit(value)}; }};
}

Syntax permissions(int64_t& value) {
  return {[&value](Arguments words) -> Status {
            int64_t parsed = 0;
            const char* end = words[0].data() + words[0].size();
            const auto digits = std::from_chars(words[0].data(), end, parsed, 8);
            if (digits.ec != std::errc() || digits.ptr != end || parsed < 0 || parsed > 0777) {
              return fail("argument must be an octal number between 0 and 777");
            }
            value = parsed;
            return {};
          },
          [&value] { return fmt::format("{:o}", value); }};
}

Syntax text(std::string& value) {
  return {[&value](Arguments words) -> Status {
            value = words[0];
            return {};
          },
          [&value] { return value; }, false, [&value] { return std::vector{quote(value)}; }};
}

Syntax plain_name(std::string& value, std::string_view complaint) {
  Syntax syntax = text(value);
  syntax.parse = [&value, complaint](Arguments words) -> Status {
    const std::string_view name = words[0];
    if (name.empty()) return fail("argument can't be empty");
    if (name.find_first_of(std::string_view("/\\\0", 3)) != name.npos || name == "." ||
        name == "..") {
      return fail(std::string(complaint));
    }
    value = name;
    return {};
  };
  return syntax;
}

Syntax directory(std::string& value) {
  Syntax syntax = text(value);
  syntax.parse = [&value](Arguments words) -> Status {
    if (words[0].empty()) return fail("No such file or directory");
    // Each `dir` is relative to the one before.
    if (words[0].starts_with('/') || value == ".") {
      value = words[0];
    } else {
      value.append("/").append(words[0]);
    }
    return {};
  };
  return syntax;
}

Syntax indexed_choice(std::vector<std::string_view> names, std::function<size_t()> get,
                      std::function<void(size_t)> set) {
  return {[names, set = std::move(set)](Arguments words) -> Status {
            const auto found = std::find(names.begin(), names.end(), to_lower(words[0]));
            if (found == names.end()) {
              return fail("argument(s) must be one of the following: " + join(names, ", "));
            }
            set(found - names.begin());
            return {};
          },
          [names = std::move(names), get = std::move(get)] { return std::string(names[get()]); }};
}

Syntax addresses(std::vector<std::string>& value) {
  return {[&value](Arguments words) -> Status {
            if (words.size() > 16) return fail("Too many bind addresses specified.");
            if (means_none(words)) words = {};
            for (const std::string_view word : words) {
              if (word.empty() || word.find(' ') != word.npos ||
                  quote(word).size() != word.size() + 2 || word.find('\'') != word.npos) {
                return fail(quote(word) + " is not an address");
              }
            }
            value.assign(words.begin(), words.end());
            return {};
          },
          [&value] { return spaced(value); }, true};
}

Syntax save_rules(std::vector<SaveRule>& value) {
  const auto lines = [&value] {
    std::vector<std::string> rules;
    rules.reserve(value.size());
    for (const SaveRule& rule : value)
      rules.push_back(fmt::format("{} {}", rule.seconds, rule.changes));
    return rules;
  };
  return {[&value](Arguments words) -> Status {
            if (means_none(words)) words = {};
            if (words.size() % 2 != 0) return fail("Invalid save parameters");
            std::vector<SaveRule> rules;
            for (size_t i = 0; i < words.size(); i += 2) {
              const SaveRule rule{parse_int64(words[i]).value_or(-1),
                                  parse_int64(words[i + 1]).value_or(-1)};
              if (rule.seconds < 1 || rule.changes < 0) return fail("Invalid save parameters");
              rules.push_back(rule);
            }
            value = std::move(rules);
            return {};
          },
          [lines] { return spaced(lines()); }, true,
          [lines, &value] { return value.empty() ? std::vector{quote("")} : lines(); }};
}

Syntax output_limits(NetworkSettings& value) {
  const auto describe = [&value](std::string_view replica, std::string (*size)(int64_t)) {
    const auto line = [size](std::string_view name, const OutputLimit& limit) {
      return fmt::format("{} {} {} {}", name, size(limit.hard_bytes), size(limit.soft_bytes),
                         limit.soft_seconds);
    };
    return std::vector{line("normal", value.normal_output_limit),
                       line(replica, value.replica_output_limit),
                       line("pubsub", value.pubsub_output_limit)};
  };
  const auto parse = [&value](Arguments words) -> Status {
    if (words.size() % 4 != 0)
      return fail("Wrong number of arguments in buffer limit configuration.");
    std::vector<std::pair<OutputLimit*, OutputLimit>> changes;
    for (; !words.empty(); words = words.subspan(4)) {
      const std::string name = to_lower(words[0]);
      OutputLimit* target = nullptr;
      if (name == "normal") target = &value.normal_output_limit;
      if (name == "replica" || name == "slave") target = &value.replica_output_limit;
      if (name == "pubsub") target = &value.pubsub_output_limit;
      if (target == nullptr)
        return fail("Invalid client class specified in buffer limit configuration.");
      const OutputLimit limit{parse_bytes(words[1]).value_or(-1),
                              parse_bytes(words[2]).value_or(-1),
                              parse_int64(words[3]).value_or(-1)};
      if (limit.hard_bytes < 0 || limit.soft_bytes < 0 || limit.soft_seconds < 0 ||
          limit.soft_seconds > INT32_MAX) {
        return fail("Error in hard, soft or soft_seconds setting in buffer limit configuration.");
      }
      changes.emplace_back(target, limit);
    }
    for (const auto& [target, limit] : changes) *target = limit;
    return {};
  };
  return {parse,
          [describe] {
            return spaced(describe("slave", [](int64_t size) { return std::to_string(size); }));
          },
          true, [describe] { return describe("replica", with_unit); }};
}

Syntax client_budget(ClientBudget& value) {
  using Kind = ClientBudget::Kind;
  return {[&value](Arguments words) -> Status {
            const std::string_view word = words[0];
            const int64_t percent = word.ends_with('%')
                                        ? parse_int64(word.substr(0, word.size() - 1)).value_or(-1)
                                        : -1;
            if (percent > 100) return fail("percentage argument must be less or equal to 100");
            if (percent >= 0) {
              value = {percent > 0 ? Kind::kPercent : Kind::kBytes, percent};
            } else if (equals_ignoring_case(word, "auto")) {
              value = {};
            } else if (const std::optional<int64_t> size = parse_bytes(word)) {
              value = {Kind::kBytes, *size};
            } else {
              return fail("argument must be a memory or percent value");
            }
            return {};
          },
          [&value]() -> std::string {
            if (value.kind == Kind::kAuto) return "auto";
            return std::to_string(value.amount) + (value.kind == Kind::kPercent ? "%" : "");
          }};
}

Syntax primary_address(PrimaryAddress& value) {
  return {
      [&value](Arguments words) -> Status {
        if (words.size() != 2) return fail("wrong number of arguments");
        if (equals_ignoring_case(words[0], "no") && equals_ignoring_case(words[1], "one")) {
          value = {};
          return {};
        }
        const int64_t port = parse_int64(words[1]).value_or(-1);
        if (port < 0 || port > 65535) return fail("Invalid master port");
        value = {std::string(words[0]), port};
        return {};
      },
      [&value] { return value.host.empty() ? "" : fmt::format("{} {}", value.host, value.port); },
      true,
      [&value]() -> std::vector<std::string> {
        if (value.host.empty()) return {};
        const std::string quoted = quote(value.host);
        const bool plain = quoted.size() == value.host.size() + 2 &&
                           value.host.find_first_of(" '") == std::string::npos;
        return {fmt::format("{} {}", plain ? value.host : quoted, value.port)};
      }};
}

Syntax event_classes(uint32_t& value) {
  // A letter's place is its bit. The last is for arrays, which never change here.
  static constexpr std::string_view kLetters = "g$lshzxetdmnKEoca";
  static constexpr uint32_t kAll = (1 << 10) - 1;
  return {[&value](Arguments words) -> Status {
            uint32_t bits = 0;
            for (const char letter : words[0]) {
              const size_t bit = kLetters.find(letter);
              if (bit == kLetters.npos && letter != 'A') {
                return fail("Invalid event class character. Use 'Ag$lshzxeKEtmdnoca'.");
              }
              bits |= letter == 'A' ? kAll : 1 << bit;
            }
            value = bits;
            return {};
          },
          [&value] {
            const bool all = (value & kAll) == kAll;
            std::string letters = all ? "A" : "";
            for (const char letter : std::string_view(all ? "nocKEm" : "g$lshzxetdanocKEm")) {
              if ((value >> kLetters.find(letter) & 1) != 0) letters += letter;
            }
            return letters;
          }};
}

Syntax percentiles(std::vector<double>& value) {
  return {[&value](Arguments words) -> Status {
            if (means_none(words)) words = {};
            std::vector<double> parsed;
            for (const std::string_view word : words) {
              const std::optional<double> number = parse_double(word);
              if (!number) return fail("Invalid latency-tracking-info-percentiles parameters");
              if (*number < 0 || *number > 100) {
                return fail(
                    "latency-tracking-info-percentiles parameters should sit between [0.0,100.0]");
              }
              parsed.push_back(*number);
            }
            value = std::move(parsed);
            return {};
          },
          [&value] {
            std::string shown;
            for (const double number : value)
              shown += fmt::format("{}{}", shown.empty() ? "" : " ", number);
            return shown;
          },
          true};
}

Syntax shutdown_flags(uint32_t& value) {
  // After the first, a name's place is its bit.
  static constexpr std::array<std::string_view, 7> kNames{"default", "save", "nosave",  "now",
                                                          "force",   "safe", "failover"};
  return {[&value](Arguments words) -> Status {
            uint32_t bits = 0;
            for (const std::string_view word : words) {
              const auto* found = std::find(kNames.begin(), kNames.end(), to_lower(word));
              if (found == kNames.end()) {
                return fail("argument(s) must be one of the following: " + join(kNames, ", "));
              }
              bits |= 1 << (found - kNames.begin()) >> 1;
            }
            if ((bits & kShutdownSave) != 0 && (bits & kShutdownNoSave) != 0) {
              return fail("shutdown options SAVE and NOSAVE can't be used simultaneously");
            }
            value = bits;
            return {};
          },
          [&value] {
            std::vector<std::string_view> names;
            for (size_t i = 1; i < kNames.size(); ++i) {
              if ((value >> (i - 1) & 1) != 0) names.push_back(kNames[i]);
            }
            return names.empty() ? "default" : join(names);
          },
          true};
}

}  // namespace cowbell::syntax
