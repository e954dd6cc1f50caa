#pragma once

// What one server did, and what happened to it, over the last week.
//
// A sample covers the time between two polls and holds sums, so two that touch merge into one with
// no loss to any total. Older samples are merged into longer ones, which bounds the memory. Samples
// that do not touch are never merged, so a gap stays a gap however old it is.

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell::agent {

struct TimelineSample {
  bool operator==(const TimelineSample&) const = default;
  // Adds its sums, and takes the higher of the rest.
  void absorb(const TimelineSample& other);

  int64_t from_unix_ms = 0;
  int64_t to_unix_ms = 0;
  // The server was not answering meanwhile. Its sums count, but nobody knows when they arose.
  bool silent = false;
  int64_t commands = 0;  // Of its clients.
  int64_t evictions = 0;
  int64_t expiries = 0;
  int64_t hits = 0;
  int64_t misses = 0;
  // From INFO commandstats, without the commands that monitors send.
  int64_t timed_commands = 0;
  int64_t command_us = 0;
  // The highest seen. 0 if it is not known, or there is no limit.
  int64_t slowest_reply_us = 0;  // To the agent's own questions.
  int64_t used_memory_bytes = 0;
  int64_t maxmemory_bytes = 0;
};

// kUnwatched: the agent was not running, or did not have this server among its targets.
enum class EventKind : uint8_t {
  kOutage,
  kNoAnswer,
  kNoAccess,
  kLoading,
  kRestart,
  kRole,
  kUnwatched
};
inline constexpr std::array<std::string_view, 7> kEventKindNames{
    "outage", "no_answer", "no_access", "loading", "restart", "role", "unwatched"};

// Its kind and its start identify it.
struct TimelineEvent {
  EventKind kind = EventKind::kOutage;
  int64_t from_unix_ms = 0;
  int64_t to_unix_ms = 0;
  bool ongoing = false;
  std::string detail;
};

// What the agent last knew of a server, by which it notices a change across its own restart.
struct LastSeen {
  int64_t unix_ms = 0;
  std::string run_id;
  std::string role;
};

class Timeline {
 public:
  static constexpr int64_t kKeptMs = int64_t{7} * 24 * 3600 * 1000;
  static constexpr size_t kMostSamples = 2500;
  static constexpr size_t kMostEvents = 500;

  void add(const TimelineSample& sample);
  // Replaces the event of the same kind and start, if there is one.
  void put(const TimelineEvent& event);

  // Those that overlap the range, merged into about `count` where they touch.
  std::vector<TimelineSample> samples_between(int64_t from_unix_ms, int64_t to_unix_ms,
                                              int64_t count) const;
  // The oldest first.
  const std::vector<TimelineSample>& samples() const { return samples_; }
  const std::vector<TimelineEvent>& events() const { return events_; }
  // Null if there is none. There is never more than one.
  const TimelineEvent* ongoing() const;

  LastSeen last_seen;

 private:
  void thin(int64_t now_unix_ms);

  std::vector<TimelineSample> samples_;
  std::vector<TimelineEvent> events_;
  int added_since_thinning_ = 0;
};

// Too large to copy into each state that a watcher publishes, so readers take the lock instead.
struct SharedTimeline {
  mutable std::mutex mutex;
  Timeline timeline;
};

}  // namespace cowbell::agent
