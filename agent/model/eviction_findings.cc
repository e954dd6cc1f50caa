#include "agent/model/eviction_findings.h"

#include <fmt/core.h>

#include "agent/model/server_figures.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kStormIsNewsMs = 3'600'000;
constexpr int64_t kChurnWindowMs = 10'000;

std::string percent_text(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string culprits_of(const StormRecord& storm) {
  std::string text;
  if (!storm.clients.empty() && storm.cause != StormCause::kLoweredLimit) {
    const StormClient& client = storm.clients[0];
    text += fmt::format(" Client: {}{}{}.", client.name, client.name.empty() ? "" : " at ",
                        client.address);
  }
  if (!storm.grown_prefixes.empty()) text += " Grew: " + storm.grown_prefixes[0].prefix + ".";
  if (!storm.evicted_prefixes.empty()) text += " Lost: " + storm.evicted_prefixes[0].prefix + ".";
  return text;
}

std::optional<Finding> examine_storms(const TargetState& state, int64_t now_unix_ms) {
  const auto keys = static_cast<double>(state.poll->info.keys());
  const double evictions =
      mean_rate(*state.history, &Activity::evictions, now_unix_ms - kChurnWindowMs).value_or(0);
  const bool churns = evictions >= 100 && evictions * 60 > keys;
  const StormRecord* storm = state.storms.ongoing.get();
  if (storm == nullptr && !state.storms.ended->empty()) storm = &state.storms.ended->back();
  if (storm != nullptr && now_unix_ms - storm->started_unix_ms < kStormIsNewsMs) {
    return Finding{"eviction_storm",
                   storm->ongoing || churns ? Severity::kWarning : Severity::kNote,
                   fmt::format("A storm that began {} ago {} {} keys. {}{}",
                               duration_text(double(now_unix_ms - storm->started_unix_ms) / 1000),
                               storm->ongoing ? "has so far evicted" : "evicted",
                               storm->evicted_keys, storm->evidence, culprits_of(*storm)),
                   advice_for(*storm)};
  }
  if (!churns) return std::nullopt;
  return Finding{"eviction_storm", Severity::kWarning,
                 fmt::format("At {:.0f} evictions a second, its {:.0f} keys last under a minute.",
                             evictions, keys),
                 "Raise maxmemory, or see `cowbell keys` for what fills it."};
}

Finding examine_cache_size(const MissCurve& curve, const Info& info) {
  const double now = curve.present().miss_ratio;
  const auto told = [](const MissCurve::Point& point) {
    return percent_text(point.miss_ratio) + " at " + size_text(double(point.bytes));
  };
  const double gain = now - curve.largest().miss_ratio;
  if (gain < 0.005 || gain < now / 20) {
    // What a larger cache keeps shows only once evicted keys have had time to come back.
    if (const int64_t evicted = info.integer("evicted_keys").value_or(0);
        evicted > 0 && evicted < info.keys()) {
      return {"cache_size", Severity::kOk,
              fmt::format("Reads miss {}. So far more memory would not have helped, but the cache "
                          "has not yet turned over once, so that may change.",
                          told(curve.present()))};
    }
    return {"cache_size", Severity::kOk,
            fmt::format("More memory will not help: reads miss {}, and would miss about {}. With "
                        "less, about {}.",
                        told(curve.present()), told(curve.largest()), told(curve.half()))};
  }
  const bool twice_does_most = now - curve.twice().miss_ratio >= gain * 2 / 3;
  const MissCurve::Point& advised = twice_does_most ? curve.twice() : curve.largest();
  return {"cache_size", Severity::kNote,
          fmt::format("Reads miss {}. They would miss about {} and {}.", told(curve.present()),
                      told(curve.twice()), told(curve.largest())),
          fmt::format("A maxmemory of {} would end about {:.0f}% of the misses.",
                      size_text(double(advised.bytes)), 100 * (1 - advised.miss_ratio / now))};
}

}  // namespace

void examine_eviction(const TargetState& state, int64_t now_unix_ms,
                      std::vector<Finding>& findings) {
  if (const auto storm = examine_storms(state, now_unix_ms)) findings.push_back(*storm);
  if (const auto curve = MissCurve::of(state.poll->info))
    findings.push_back(examine_cache_size(*curve, state.poll->info));
}

}  // namespace cowbell::agent
