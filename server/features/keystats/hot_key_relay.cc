#include "server/features/keystats/hot_key_relay.h"

#include <algorithm>
#include <vector>

#include "server/core/change_feed.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// The backlog is for resuming after a break, so touches take this long to fill it.
constexpr int64_t kSecondsToFillBacklog = 120;
constexpr int64_t kMostBytesPerSecond = 128 << 10;
constexpr size_t kLongestRelayedKey = 1024;
constexpr int64_t kFramingBytesPerKey = 8;
constexpr int64_t kFramingBytesPerCommand = 16;

}  // namespace

void HotKeyRelay::offer(int database, std::optional<std::string_view> key) {
  // Every offer takes some room, which bounds the work when few keys are read.
  room_bytes_ -= kFramingBytesPerKey;
  if (key && key->size() <= kLongestRelayedKey && keys_.emplace(database, *key).second)
    room_bytes_ -= int64_t(key->size());
}

void HotKeyRelay::tick(int64_t hz, bool possible) {
  const KeyspaceSettings& settings = keyspace_.settings();
  if (!possible || !settings.repl_hot_keys || settings.maxmemory == 0 ||
      !settings.rewards_reads()) {
    keys_.clear();
    room_bytes_ = 0;
    return;
  }
  for (auto next = keys_.begin(); next != keys_.end();) {
    const int database = next->first;
    std::vector<std::string_view> words{"TOUCH"};
    for (; next != keys_.end() && next->first == database; ++next) {
      if (keyspace_.database(database).table().find(next->second) != nullptr)
        words.emplace_back(next->second);
    }
    if (words.size() == 1) continue;
    changes_.log_to_replicas(database, words);
    room_bytes_ -= kFramingBytesPerCommand;
  }
  keys_.clear();
  const int64_t per_second = std::min(backlog_bytes_ / kSecondsToFillBacklog, kMostBytesPerSecond);
  room_bytes_ = std::min<int64_t>(room_bytes_, 0) + std::max<int64_t>(per_second / hz, 1);
}

}  // namespace cowbell
