#include "agent/tuner/knobs.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/sources/split.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr Knob host_knob(std::string_view name, std::string_view path, std::string_view advised,
                         std::string_view choices = "") {
  return {.name = name,
          .scope = KnobScope::kHost,
          .choices = choices,
          .path = path,
          .advised = advised};
}

constexpr Knob server_number(std::string_view name, std::string_view usual, std::string_view goal) {
  return {.name = name, .scope = KnobScope::kServer, .usual = usual, .goal = goal};
}

constexpr Knob server_switch(std::string_view name, std::string_view usual) {
  return {.name = name, .scope = KnobScope::kServer, .choices = "yes no", .usual = usual};
}

constexpr Knob advice_only(std::string_view name) { return {name, KnobScope::kAdviceOnly}; }

constexpr std::array kKnobs{
    Knob{kCollapseKnob, KnobScope::kProcess, "on off"},
    host_knob("thp-enabled", "/sys/kernel/mm/transparent_hugepage/enabled", "madvise never",
              "always madvise never"),
    host_knob("thp-defrag", "/sys/kernel/mm/transparent_hugepage/defrag", "defer",
              "always defer defer+madvise madvise never"),
    host_knob("max-ptes-shared", "/sys/kernel/mm/transparent_hugepage/khugepaged/max_ptes_shared",
              "256"),
    host_knob("overcommit-memory", "/proc/sys/vm/overcommit_memory", "1", "0 1 2"),
    host_knob("dirty-background", "/proc/sys/vm/dirty_background_", "67108864"),
    host_knob("dirty-limit", "/proc/sys/vm/dirty_", "536870912"),
    server_number("hz", "10", ""),
    server_number("active-expire-effort", "1", "stale_percent"),
    server_number("maxmemory-samples", "5", "miss_ratio"),
    server_number("maxmemory-eviction-tenacity", "10", "over_limit_share"),
    server_switch("lazyfree-lazy-eviction", "no"),
    server_switch("lazyfree-lazy-expire", "no"),
    server_switch("lazyfree-lazy-server-del", "no"),
    server_switch("lazyfree-lazy-user-del", "no"),
    server_switch("lazyfree-lazy-user-flush", "no"),
    server_switch("rdb-save-incremental-fsync", "yes"),
    server_switch("aof-rewrite-incremental-fsync", "yes"),
    advice_only("appendfsync"),
    advice_only("save"),
    advice_only("maxmemory"),
    advice_only("maxmemory-policy"),
    advice_only("repl-backlog-size"),
    advice_only("client-output-buffer-limit"),
    advice_only("restart"),
};

bool is_among(std::string_view list, std::string_view value) {
  const auto words = split_at(list, " ");
  return std::find(words.begin(), words.end(), value) != words.end();
}

std::string names_that_can_be_applied() {
  std::string names;
  for (const Knob& knob : kKnobs) {
    if (knob.scope != KnobScope::kAdviceOnly) {
      names.append(names.empty() ? "" : ", ").append(knob.name);
    }
  }
  return names;
}

}  // namespace

bool Knob::accepts(std::string_view value) const {
  if (scope == KnobScope::kAdviceOnly) return false;
  if (!choices.empty()) return is_among(choices, value);
  if (is_dirty_limit() && value.ends_with('%')) value.remove_suffix(1);
  return parse_int64(value).value_or(-1) >= 0;
}

bool Knob::is_ever_advised(std::string_view value) const { return is_among(advised, value); }

std::span<const Knob> all_knobs() { return kKnobs; }

const Knob* find_knob(std::string_view name) {
  for (const Knob& knob : kKnobs) {
    if (knob.name == name) return &knob;
  }
  return nullptr;
}

Result<std::vector<const Knob*>> parse_knobs(const std::vector<std::string>& lists) {
  std::vector<const Knob*> knobs;
  for (const std::string& list : lists) {
    for (const std::string_view word : split_at(list, ", \t\r\n")) {
      std::string name = to_lower(word);
      std::replace(name.begin(), name.end(), '_', '-');
      const Knob* knob = find_knob(name);
      if (knob == nullptr) {
        return fail(fmt::format("there is no knob {}; the knobs are {}", quote(word),
                                names_that_can_be_applied()));
      }
      if (knob->scope == KnobScope::kAdviceOnly) {
        return fail(name + " can lose data or weaken durability, so it is only ever advised");
      }
      if (std::find(knobs.begin(), knobs.end(), knob) == knobs.end()) knobs.push_back(knob);
    }
  }
  return knobs;
}

}  // namespace cowbell::agent
