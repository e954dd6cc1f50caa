// Each cause is a function that claims a storm or passes it on. The more particular come first.

#include "agent/model/storm_causes.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

using Claim = std::optional<StormVerdict>;

bool explains(const StormClues& clues, double bytes) { return bytes >= clues.evicted / 2; }

// Cowbell does not count clients' buffers against maxmemory unless it is told to.
bool overhead_explains(const StormClues& clues, double growth) {
  return explains(clues, std::min(growth, clues.forced_out_by_overhead.value_or(growth)));
}

Claim blame_lowered_limit(const StormClues& clues) {
  if (!explains(clues, clues.forced_out_by_limit)) return std::nullopt;
  const std::string limit = size_text(clues.limit);
  return StormVerdict{StormCause::kLoweredLimit,
                      clues.limit_before > clues.limit
                          ? fmt::format("maxmemory was lowered from {} to {}.",
                                        size_text(clues.limit_before), limit)
                          : fmt::format("maxmemory was set to {}, below what was in use.", limit)};
}

Claim blame_replica_buffers(const StormClues& clues) {
  // New data fills the backlog as much as it fills the keyspace, so half is not enough.
  if (!overhead_explains(clues, clues.backlog_growth) || clues.backlog_growth < 0.7 * clues.evicted)
    return std::nullopt;
  return StormVerdict{
      StormCause::kReplicaBuffers,
      fmt::format("The replication backlog grew by {}.", size_text(clues.backlog_growth))};
}

Claim blame_client_output(const StormClues& clues) {
  if (!overhead_explains(clues, clues.client_output_growth)) return std::nullopt;
  return StormVerdict{StormCause::kClientBuffers,
                      fmt::format("{} of replies waited for clients to read them.",
                                  size_text(clues.client_output_growth))};
}

Claim blame_huge_value(const StormClues& clues) {
  const auto largest = double(clues.largest_key.bytes);
  if (largest >= clues.evicted / 3 && largest >= clues.written.value_or(0) / 4) {
    return StormVerdict{
        StormCause::kHugeValue,
        fmt::format("One key under {} took {}.", clues.largest_key.prefix, size_text(largest))};
  }
  // Much came in, yet neither new keys nor larger ordinary ones account for it.
  if (clues.written || clues.received < clues.evicted / 3 ||
      explains(clues, clues.client_input_growth) ||
      clues.new_keys * clues.mean_key * 4 > clues.evicted ||
      clues.typical_key_growth.value_or(1) > 1.1) {
    return std::nullopt;
  }
  const double keys = std::max(clues.new_keys, 0.0);
  return StormVerdict{StormCause::kHugeValue,
                      fmt::format("{} came in but only {:.0f} new keys, so one or a few values "
                                  "took the room.",
                                  size_text(clues.received), keys),
                      true};
}

Claim blame_client_input(const StormClues& clues) {
  if (!overhead_explains(clues, clues.client_input_growth)) return std::nullopt;
  return StormVerdict{StormCause::kClientBuffers,
                      fmt::format("Clients held {} of requests that had not run yet.",
                                  size_text(clues.client_input_growth))};
}

// Buffers can swell and go between two polls.
Claim blame_passing_buffers(const StormClues& clues) {
  if (clues.forced_out_by_overhead && explains(clues, *clues.forced_out_by_overhead) &&
      clues.backlog_growth < clues.evicted / 4) {
    return StormVerdict{StormCause::kClientBuffers, "The server evicted to make room for buffers."};
  }
  if (clues.forced_out_by_overhead || clues.received > clues.evicted / 4 ||
      clues.new_keys * clues.mean_key * 4 > clues.evicted || !explains(clues, clues.sent)) {
    return std::nullopt;
  }
  return StormVerdict{StormCause::kClientBuffers,
                      fmt::format("Only {} came in, while {} of replies went out.",
                                  size_text(clues.received), size_text(clues.sent)),
                      true};
}

Claim blame_keys_without_ttl(const StormClues& clues) {
  if (!clues.volatile_policy || clues.new_keys <= 0 ||
      clues.new_keys_without_ttl < clues.new_keys / 2) {
    return std::nullopt;
  }
  return StormVerdict{
      StormCause::kKeysWithoutTtl,
      fmt::format("{:.0f} more keys have no TTL. The policy may not evict those, so "
                  "keys with a TTL made room.",
                  clues.new_keys_without_ttl)};
}

Claim blame_writes(const StormClues& clues) {
  const double added =
      clues.written.value_or(std::max(clues.received, clues.new_keys * clues.mean_key));
  if (added < clues.evicted / 4) return std::nullopt;
  const std::string what = fmt::format("{:.0f} new keys and about {} were written",
                                       std::max(clues.new_keys, 0.0), size_text(added));
  if (clues.write_surge < 2) {
    return StormVerdict{StormCause::kGrowth, what + ", at the usual rate: the cache has filled."};
  }
  return StormVerdict{
      StormCause::kWriteBurst,
      what + (clues.write_surge > 100
                  ? ", after hardly any."
                  : fmt::format(", at {:.0f} times the usual rate.", clues.write_surge))};
}

}  // namespace

StormVerdict judge_storm(const StormClues& clues) {
  for (const auto blame :
       {blame_lowered_limit, blame_replica_buffers, blame_client_output, blame_huge_value,
        blame_client_input, blame_passing_buffers, blame_keys_without_ttl, blame_writes}) {
    if (Claim claim = blame(clues)) return *claim;
  }
  return {StormCause::kUnknown, "No write, buffer or change of limit that was seen explains it."};
}

}  // namespace cowbell::agent
