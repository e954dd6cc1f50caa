#include "agent/model/sync_loop.h"

#include <algorithm>

#include "agent/model/server_figures.h"
#include "agent/sources/split.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kLoopWindowUs = 3'600'000'000;
constexpr int64_t kSettledUs = 60'000'000;
constexpr size_t kMostSyncsKept = 1000;

// The hard limit in "normal 0 0 0 slave 268435456 67108864 60 pubsub ...".
double replica_buffer_limit(const ServerPoll& poll) {
  const auto words = split_at(setting(poll, "client-output-buffer-limit"), " ");
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "slave" || words[i] == "replica") return parse_double(words[i + 1]).value_or(0);
  }
  return 0;
}

int64_t whole_megabytes(double bytes) {
  return (static_cast<int64_t>(std::min(bytes, 0x1p50)) | 0xfffff) + 1;
}

}  // namespace

std::optional<SyncLoop> SyncLoopDetector::polled(const ServerPoll& poll) {
  const int64_t now_us = poll.monotonic_us;
  const double offset = poll.info.number("master_repl_offset").value_or(0);
  const int64_t count = std::max<int64_t>(0, poll.info.integer("sync_full").value_or(0));
  const int64_t added = std::clamp<int64_t>(count - counted_.value_or(count), 0, kMostSyncsKept);
  counted_ = count;
  syncs_.insert(syncs_.end(), added, {now_us, offset});

  const std::vector<Info::Row> replicas = poll.info.numbered_rows("slave");
  const bool all_online = std::all_of(replicas.begin(), replicas.end(), [](const Info::Row& row) {
    return row.values.text("state") == "online";
  });
  if (added > 0 || replicas.size() < most_replicas_ || !all_online) unsettled_us_ = now_us;
  if (now_us - unsettled_us_ >= kSettledUs) syncs_.clear();
  while (!syncs_.empty() &&
         (now_us - syncs_.front().monotonic_us > kLoopWindowUs || syncs_.size() > kMostSyncsKept)) {
    syncs_.pop_front();
  }
  most_replicas_ = syncs_.empty() ? replicas.size() : std::max(most_replicas_, replicas.size());
  if (syncs_.size() < std::max<size_t>(most_replicas_, 1) + 2) return std::nullopt;

  const double seconds =
      std::max(1.0, static_cast<double>(now_us - syncs_.front().monotonic_us) / 1e6);
  const double stream = std::max(0.0, offset - syncs_.front().offset);
  // Twice what is written in one round of the loop, and more than what has proved too little.
  const double needed = 2 * stream / static_cast<double>(syncs_.size() - 1);
  const double backlog = std::max(needed, 2 * poll.info.number("repl_backlog_size").value_or(0));
  return SyncLoop{
      .full_syncs = static_cast<int>(syncs_.size()),
      .within_seconds = seconds,
      .stream_bytes_per_second = stream / seconds,
      .proposed_backlog_bytes = whole_megabytes(backlog),
      .proposed_buffer_bytes = whole_megabytes(std::max(backlog, 2 * replica_buffer_limit(poll)))};
}

}  // namespace cowbell::agent
