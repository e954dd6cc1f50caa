// Each of these trades data or durability for something else. The gain says what is given up.

#include <fmt/core.h>

#include <algorithm>

#include "agent/tuner/rules.h"

namespace cowbell::agent {
namespace {

std::optional<Proposal> propose_appendfsync(const Evidence& evidence) {
  const Trouble stalls = evidence.stalls(StallCause::kDisk);
  if (evidence.value != "always" || !evidence.info().flag("aof_enabled") || !stalls.recurs()) {
    return std::nullopt;
  }
  return Proposal{"everysec", stalls.told_as("disk stalls"),
                  "Clients stop waiting for syncs. A power cut can then lose the last seconds of "
                  "acknowledged writes."};
}

std::optional<Proposal> propose_save_points(const Evidence& evidence) {
  const auto saves = evidence.recent_saves();
  const auto is_snapshot = [](const SaveRecord* save) { return save->kind == SaveKind::kRdb; };
  if (evidence.value.empty() || saves.size() < 3 ||
      !std::all_of(saves.begin(), saves.end(), is_snapshot)) {
    return std::nullopt;
  }
  const double period = double(saves[0]->started_unix_ms - saves[2]->started_unix_ms) / 2000;
  const double duration = (saves[1]->duration_seconds + saves[2]->duration_seconds) / 2;
  if (duration < 5 || duration < period / 3) return std::nullopt;
  const int64_t minutes = std::max<int64_t>(5, int64_t(duration) / 6 + 1);
  return Proposal{fmt::format("{} 1", 60 * minutes),
                  fmt::format("A save of {:.0f} s begins every {:.0f} s.", duration, period),
                  fmt::format("A child runs for at most a tenth of the time. Without an AOF, a "
                              "crash can then lose {} minutes of writes.",
                              minutes)};
}

std::optional<Proposal> propose_maxmemory(const Evidence& evidence) {
  const Forecast& forecast = evidence.state.forecast;
  const auto headroom = evidence.state.headroom.least();
  const auto used = evidence.info().integer("used_memory");
  if (forecast.fits != false || !forecast.extra_memory_bytes || !headroom || !used) {
    return std::nullopt;
  }
  // The save's extra memory shrinks with the data. A tenth is left over.
  const auto data = double(*used);
  const double share = (data + double(*headroom)) / (data + double(*forecast.extra_memory_bytes));
  const int64_t mebibytes = std::max<int64_t>(1, int64_t(0.9 * share * data) >> 20);
  const int64_t limit = evidence.value_as_number();
  if (limit > 0 && limit <= mebibytes << 20) return std::nullopt;
  return Proposal{fmt::format("{}mb", mebibytes),
                  fmt::format("The next save should need {} MiB more, and {} MiB are free.",
                              *forecast.extra_memory_bytes >> 20, *headroom >> 20),
                  "A save fits. Keys over the limit are evicted, or writes are refused; more "
                  "memory would cost neither."};
}

// The server tries the adaptive policy on a sample of its own reads.
std::optional<Proposal> propose_adaptive_policy(const Evidence& evidence) {
  const std::string_view policy = evidence.info().text("maxmemory_policy");
  const std::optional<MissCurve> curve = MissCurve::of(evidence.info());
  if (!curve || policy.ends_with("adaptive") || !curve->favours_adaptive()) return std::nullopt;
  const double now = curve->present().miss_ratio;
  const double then = curve->adaptive_miss_ratio.value_or(now);
  return Proposal{
      policy.starts_with("volatile") ? "volatile-adaptive" : "allkeys-adaptive",
      fmt::format("Replayed on a sample of the keys, {:.1f}% of reads miss under this policy and "
                  "{:.1f}% under the adaptive one.",
                  100 * now, 100 * then),
      fmt::format("About {:.0f}% fewer misses from the same memory. Redis does not know this "
                  "policy's name.",
                  100 * (1 - then / now))};
}

std::optional<Proposal> propose_policy(const Evidence& evidence) {
  const double refused = evidence.window["oom_errors"];
  const std::string_view policy = evidence.info().text("maxmemory_policy");
  if (refused < 1 || policy.starts_with("allkeys")) return propose_adaptive_policy(evidence);
  const std::string_view order = policy.substr(policy.find('-') + 1);
  return Proposal{
      order == "lfu" || order == "lrm" || order == "adaptive" ? "allkeys-" + std::string(order)
                                                              : "allkeys-lru",
      fmt::format("{:.0f} writes were refused for lack of memory in the latest window.", refused),
      "Writes succeed. Any key can then be evicted, so this suits only a cache."};
}

std::string sync_loop_evidence(const SyncLoop& loop) {
  return fmt::format("{} full syncs in {:.0f} s, under a stream of {:.0f} KiB a second.",
                     loop.full_syncs, loop.within_seconds, loop.stream_bytes_per_second / 1024);
}

std::optional<Proposal> propose_backlog(const Evidence& evidence) {
  const auto& loop = evidence.state.sync_loop;
  if (!loop || loop->proposed_backlog_bytes <= evidence.value_as_number()) return std::nullopt;
  return Proposal{std::to_string(loop->proposed_backlog_bytes), sync_loop_evidence(*loop),
                  "A replica that drops resumes where it was. The backlog takes memory from keys."};
}

std::optional<Proposal> propose_replica_buffer(const Evidence& evidence) {
  const auto& loop = evidence.state.sync_loop;
  if (!loop) return std::nullopt;
  const std::string limits = fmt::format("{} 0 0", loop->proposed_buffer_bytes);
  if (evidence.value.find(limits) != std::string::npos) return std::nullopt;
  return Proposal{"replica " + limits, sync_loop_evidence(*loop),
                  "A replica is not dropped while it loads. The buffer needs that much memory."};
}

}  // namespace

std::span<const Rule> advice_only_rules() {
  static constexpr std::array kRules{
      Rule{"appendfsync", propose_appendfsync},
      Rule{"save", propose_save_points},
      Rule{"maxmemory", propose_maxmemory},
      Rule{"maxmemory-policy", propose_policy, true},
      Rule{"repl-backlog-size", propose_backlog},
      Rule{"client-output-buffer-limit", propose_replica_buffer},
  };
  return kRules;
}

}  // namespace cowbell::agent
