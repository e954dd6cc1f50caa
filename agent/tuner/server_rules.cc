#include <fmt/core.h>

#include <algorithm>

#include "agent/tuner/rules.h"

namespace cowbell::agent {
namespace {

// A change that spends CPU is proposed only below this share of a core.
constexpr double kSpareCpuShare = 0.6;

bool has_spare_cpu(const Evidence& evidence) {
  return evidence.window["cpu_share"] < kSpareCpuShare;
}

// Cowbell expires and frees in short slices whatever these knobs say.
bool is_stock(const Evidence& evidence) { return evidence.info().product() != "cowbell"; }

std::optional<Proposal> propose_hz(const Evidence& evidence) {
  const double caps = evidence.window["expiry_caps_per_second"];
  const int64_t hz = evidence.value_as_number();
  // A cycle may take a quarter of its period, and is counted when it does.
  if (!is_stock(evidence) || caps < 0.5 || hz <= 0 || hz >= 50) return std::nullopt;
  return Proposal{"50",
                  fmt::format("Active expiry ran to its time limit {:.1f} times a second.", caps),
                  fmt::format("Such a cycle holds clients for 5 ms instead of {} ms.", 250 / hz)};
}

std::optional<Proposal> propose_expire_effort(const Evidence& evidence) {
  const double stale = evidence.window["stale_percent"];
  const int64_t effort = evidence.value_as_number();
  if (stale < 10 || evidence.window["expiries_per_second"] < 100 || effort >= 7 ||
      !has_spare_cpu(evidence)) {
    return std::nullopt;
  }
  return Proposal{std::to_string(effort + 2),
                  fmt::format("{:.0f}% of the keys with a TTL are held past it.", stale),
                  "Their memory is freed sooner, for somewhat longer expiry cycles."};
}

std::optional<Proposal> propose_samples(const Evidence& evidence) {
  const std::string_view policy = evidence.info().text("maxmemory_policy");
  const double evictions = evidence.window["evictions_per_second"];
  const double misses = evidence.window["miss_ratio"];
  if (!(policy.ends_with("lru") || policy.ends_with("lfu")) || evictions < 100 || misses < 0.05 ||
      evidence.value_as_number() >= 10 || !has_spare_cpu(evidence)) {
    return std::nullopt;
  }
  return Proposal{"10",
                  fmt::format("{:.0f} evictions a second while {:.0f}% of reads miss, with CPU to "
                              "spare.",
                              evictions, 100 * misses),
                  "Victims are chosen almost exactly, which saves up to a few percent of misses."};
}

std::optional<Proposal> propose_tenacity(const Evidence& evidence) {
  const int64_t tenacity = evidence.value_as_number();
  const Trouble stalls = evidence.stalls(StallCause::kEviction);
  if (stalls.recurs() && tenacity > 10) {
    return Proposal{"10", stalls.told_as("stalls in eviction"),
                    "Eviction gives way to clients after 0.5 ms."};
  }
  const double over = evidence.window["over_limit_share"];
  if (stalls.count > 0 || over < 0.5 || evidence.window["evictions_per_second"] < 100 ||
      tenacity >= 20) {
    return std::nullopt;
  }
  return Proposal{
      "20",
      fmt::format("Eviction falls behind: memory is over its limit {:.0f}% of the time.",
                  100 * std::min(over, 1.0)),
      "Eviction keeps up, at up to 2 ms before a command."};
}

std::optional<Proposal> free_lazily(const Evidence& evidence, const Trouble& trouble,
                                    std::string_view what) {
  if (evidence.value != "no" || !trouble.recurs()) return std::nullopt;
  return Proposal{"yes", trouble.told_as(what),
                  "Large values are freed on another thread, while clients are served."};
}

std::optional<Proposal> propose_lazy_eviction(const Evidence& evidence) {
  return free_lazily(evidence, evidence.stalls(StallCause::kEviction), "stalls in eviction");
}

std::optional<Proposal> propose_lazy_expire(const Evidence& evidence) {
  return free_lazily(evidence, evidence.stalls(StallCause::kExpiry), "stalls in expiry");
}

std::optional<Proposal> propose_lazy_server_del(const Evidence& evidence) {
  return free_lazily(evidence, evidence.slow_commands({"set", "rename", "restore", "copy"}),
                     "slow commands that replace a value");
}

std::optional<Proposal> propose_lazy_user_del(const Evidence& evidence) {
  return free_lazily(evidence, evidence.slow_commands({"del"}), "slow DEL commands");
}

std::optional<Proposal> propose_lazy_user_flush(const Evidence& evidence) {
  return free_lazily(evidence, evidence.slow_commands({"flushall", "flushdb"}), "slow flushes");
}

template <SaveKind kind>
std::optional<Proposal> propose_incremental_sync(const Evidence& evidence) {
  if (evidence.value != "no") return std::nullopt;
  const char* gain = "The file is synced every 4 MB, so other syncs never queue behind all of it.";
  const auto saves = evidence.recent_saves();
  const Trouble stalls = evidence.stalls_during_saves(StallCause::kDisk);
  for (const SaveRecord* save : saves) {
    if (save->kind != kind) continue;
    if (stalls.recurs()) return Proposal{"yes", stalls.told_as("disk stalls during saves"), gain};
    if (save->sync_seconds.value_or(0) >= 1) {
      return Proposal{"yes", fmt::format("A save spent {:.1f} s in syncs.", *save->sync_seconds),
                      gain};
    }
  }
  return std::nullopt;
}

}  // namespace

std::span<const Rule> server_rules() {
  static constexpr std::array kRules{
      Rule{"lazyfree-lazy-eviction", propose_lazy_eviction},
      Rule{"lazyfree-lazy-expire", propose_lazy_expire},
      Rule{"lazyfree-lazy-server-del", propose_lazy_server_del},
      Rule{"lazyfree-lazy-user-del", propose_lazy_user_del},
      Rule{"lazyfree-lazy-user-flush", propose_lazy_user_flush},
      Rule{"rdb-save-incremental-fsync", propose_incremental_sync<SaveKind::kRdb>},
      Rule{"aof-rewrite-incremental-fsync", propose_incremental_sync<SaveKind::kAof>},
      Rule{"hz", propose_hz, true},
      Rule{"active-expire-effort", propose_expire_effort, true},
      Rule{"maxmemory-samples", propose_samples, true},
      Rule{"maxmemory-eviction-tenacity", propose_tenacity, true},
  };
  return kRules;
}

}  // namespace cowbell::agent
