#include "server/config/placement.h"

#include <fmt/format.h>

#include <sstream>

#include "common/numbers.h"
#include "server/config/syntax.h"

namespace cowbell {
namespace {

// Adds "3", "0-7" or "0-7:2".
bool add_cpus(std::string_view range, cpu_set_t& cpus) {
  const size_t dash = range.find('-');
  const size_t colon = dash == range.npos ? range.npos : range.find(':', dash);
  const std::optional<int64_t> first = parse_int64(range.substr(0, dash));
  const std::optional<int64_t> last =
      dash == range.npos ? first : parse_int64(range.substr(dash + 1, colon - dash - 1));
  const std::optional<int64_t> step =
      colon == range.npos ? 1 : parse_int64(range.substr(colon + 1));
  if (!first || !last || !step) return false;
  if (*first > *last || *last >= CPU_SETSIZE || *step < 1 || *step > CPU_SETSIZE) return false;
  for (int64_t cpu = *first; cpu <= *last; cpu += *step) CPU_SET(cpu, &cpus);
  return true;
}

Syntax cpu_list(CpuList& value) {
  Syntax list = syntax::text(value.text);
  list.takes_many = true;
  list.parse = [&value](Arguments words) -> Status {
    CpuList parsed{syntax::join(words)};
    std::istringstream items(parsed.text);
    for (std::string item; std::getline(items, item, ',');) {
      std::istringstream ranges(item);
      for (std::string range; ranges >> range;) {
        if (!parsed.cpus) parsed.cpus = cpu_set_t{};
        if (!add_cpus(range, *parsed.cpus))
          return fail("argument must be a list of CPUs, such as 0,2,4-7 or 0-7:2");
      }
    }
    value = std::move(parsed);
    return {};
  };
  return list;
}

// "yes" and "relative" are one value, which Redis shows as "yes".
Syntax oom_score_mode(OomScoreMode& value) {
  using enum OomScoreMode;
  return syntax::indexed_choice(
      {"no", "yes", "relative", "absolute"},
      [&value]() -> size_t { return value == kAbsolute ? 3 : static_cast<size_t>(value); },
      [&value](size_t index) {
        value = std::array{kNo, kRelative, kRelative, kAbsolute}[index];
      });
}

Syntax oom_scores(std::array<int64_t, 3>& value) {
  return {
      [&value](Arguments words) -> Status {
        std::array<int64_t, 3> parsed{};
        if (words.size() != parsed.size()) return fail("wrong number of arguments");
        for (size_t i = 0; i < parsed.size(); ++i) {
          if (!syntax::integer(parsed[i], -2000, 2000).parse(words.subspan(i, 1))) {
            return fail("Invalid oom-score-adj-values, elements must be between -2000 and 2000.");
          }
        }
        value = parsed;
        return {};
      },
      [&value] { return fmt::to_string(fmt::join(value, " ")); }, true};
}

}  // namespace

std::vector<Directive> directives_of(PlacementSettings& placement) {
  return {
      {"server_cpulist", cpu_list(placement.server_cpulist), kStartOnly, "server-cpulist"},
      {"bio_cpulist", cpu_list(placement.bio_cpulist), kStartOnly, "bio-cpulist"},
      {"bgsave_cpulist", cpu_list(placement.bgsave_cpulist), kStartOnly, "bgsave-cpulist"},
      {"aof_rewrite_cpulist", cpu_list(placement.aof_rewrite_cpulist), kStartOnly,
       "aof-rewrite-cpulist"},
      {"oom-score-adj", oom_score_mode(placement.oom_score_adj)},
      {"oom-score-adj-values", oom_scores(placement.oom_score_adj_values)},
  };
}

}  // namespace cowbell
