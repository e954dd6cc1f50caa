#include "agent/model/server_figures.h"

#include <algorithm>

#include "agent/sources/split.h"
#include "common/numbers.h"

namespace cowbell::agent {

std::optional<double> rise(const ServerPoll& before, const ServerPoll& after,
                           std::string_view field) {
  const std::optional<double> from = before.info.number(field);
  const std::optional<double> to = after.info.number(field);
  return from && to ? std::optional(std::max(0.0, *to - *from)) : std::nullopt;
}

Activity activity_between(const ServerPoll& before, const ServerPoll& after) {
  const double seconds = static_cast<double>(after.monotonic_us - before.monotonic_us) / 1e6;
  const auto rate = [&](std::string_view field) {
    return static_cast<float>(std::min(rise(before, after, field).value_or(0) / seconds, 1e12));
  };
  const double clients_commands = rise(before, after, "total_commands_processed").value_or(0) -
                                  static_cast<double>(after.own_commands - before.own_commands);
  return {.unix_ms = after.unix_ms,
          .commands = static_cast<float>(std::clamp(clients_commands / seconds, 0.0, 1e12)),
          .evictions = rate("evicted_keys"),
          .expiries = rate("expired_keys"),
          .changes = rate("rdb_changes_since_last_save"),
          .hits = rate("keyspace_hits"),
          .misses = rate("keyspace_misses"),
          .rejected_connections = rate("rejected_connections"),
          .oom_errors = static_cast<float>(
              std::max(0.0, oom_errors(after.info) - oom_errors(before.info)) / seconds)};
}

std::optional<double> mean_rate(const std::vector<Activity>& history, float Activity::*rate,
                                int64_t since_unix_ms) {
  double sum = 0;
  int count = 0;
  for (auto at = history.rbegin(); at != history.rend() && at->unix_ms >= since_unix_ms; ++at) {
    sum += (*at).*rate;
    ++count;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

std::string_view setting(const ServerPoll& poll, std::string_view name) {
  const auto found = poll.config->find(name);
  return found == poll.config->end() ? std::string_view() : found->second;
}

bool child_running(const Info& info) {
  return info.flag("rdb_bgsave_in_progress") || info.flag("aof_rewrite_in_progress");
}

bool was_cancelled(const SaveRecord& save, const ServerPoll* after) {
  if (save.outcome != SaveOutcome::kKilled) return false;
  if (save.detail == "cancelled by the server") return true;
  // Cowbell cancels with SIGKILL, and reports a failure if the signal was not its own.
  return after != nullptr && after->info.product() == "cowbell" &&
         after->info.text(save.kind == SaveKind::kAof ? "aof_last_bgrewrite_status"
                                                      : "rdb_last_bgsave_status") == "ok";
}

std::optional<bool> saves_scheduled(const ServerPoll& poll) {
  if (!poll.config->contains("save")) return std::nullopt;
  return !setting(poll, "save").empty();
}

std::optional<double> save_overdue_seconds(const ServerPoll& poll) {
  const std::optional<double> saved_at = poll.info.number("rdb_last_save_time");
  const std::optional<double> changes = poll.info.number("rdb_changes_since_last_save");
  if (!saves_scheduled(poll).has_value() || !saved_at || !changes) return std::nullopt;
  const double now =
      poll.info.number("server_time_usec").value_or(static_cast<double>(poll.unix_ms) * 1e3) / 1e6;
  double overdue = 0;
  const auto points = split_at(setting(poll, "save"), " ");
  for (size_t i = 0; i + 1 < points.size(); i += 2) {
    const std::optional<double> period = parse_double(points[i]);
    const std::optional<double> needed = parse_double(points[i + 1]);
    if (period && needed && *changes >= std::max(*needed, 1.0)) {
      overdue = std::max(overdue, now - *saved_at - *period);
    }
  }
  return overdue;
}

double oom_errors(const Info& info) {
  return Info::parse_pairs(info.text("errorstat_OOM")).number("count").value_or(0);
}

std::optional<double> hit_ratio(const Info& info) {
  const double hits = info.number("keyspace_hits").value_or(0);
  const double reads = hits + info.number("keyspace_misses").value_or(0);
  return reads > 0 ? std::optional(hits / reads) : std::nullopt;
}

std::optional<int64_t> evictable_keys(const Info& info) {
  if (const auto reported = info.integer("evictable_keys")) return reported;
  const std::string_view policy = info.text("maxmemory_policy");
  if (policy.starts_with("allkeys")) return info.keys();
  if (policy.starts_with("volatile")) return info.keys_with_ttl();
  return policy.empty() ? std::nullopt : std::optional<int64_t>(0);
}

std::optional<double> evictable_ratio(const Info& info) {
  const std::optional<int64_t> evictable = evictable_keys(info);
  if (!evictable || info.keys() <= 0 || info.number("maxmemory") <= 0) return std::nullopt;
  return static_cast<double>(*evictable) / static_cast<double>(info.keys());
}

std::optional<double> memory_used_ratio(const Info& info) {
  const std::optional<double> used = info.number("used_memory");
  const double limit = info.number("maxmemory").value_or(0);
  if (!used || limit <= 0) return std::nullopt;
  return (*used - info.number("mem_not_counted_for_evict").value_or(0)) / limit;
}

}  // namespace cowbell::agent
