#pragma once

// Replicas see no reads, so a promoted one would evict the busiest keys as readily as any. The
// primary therefore passes a sample of the keys that were read down the stream, as TOUCH, which
// Redis's replicas understand too.

#include <optional>
#include <set>
#include <string>
#include <utility>

namespace cowbell {

class ChangeFeed;
class Keyspace;

class HotKeyRelay {
 public:
  HotKeyRelay(const Keyspace& keyspace, ChangeFeed& changes, const int64_t& backlog_bytes)
      : keyspace_(keyspace), changes_(changes), backlog_bytes_(backlog_bytes) {}

  // False unless it is of use and there is room left in this period.
  bool wants_keys() const { return room_bytes_ > 0; }
  // A sampled command, and the key that it read if any.
  void offer(int database, std::optional<std::string_view> key);
  // Sends the period's keys, and begins the next. `possible` is whether a replica is there and the
  // stream may grow.
  void tick(int64_t hz, bool possible);

 private:
  const Keyspace& keyspace_;
  ChangeFeed& changes_;
  const int64_t& backlog_bytes_;
  std::set<std::pair<int, std::string>> keys_;
  int64_t room_bytes_ = 0;
};

}  // namespace cowbell
