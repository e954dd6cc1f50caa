#pragma once

// What HOTKEYS measures between START and STOP: the keys that take the most time and traffic.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/core/observers.h"

namespace cowbell {

class Clock;
class Random;

// Sums by key in bounded memory. When it is full it forgets the lighter half, so a sum may lack
// what its key had before it became heavy.
class HeaviestKeys {
 public:
  using Sum = std::pair<std::string_view, uint64_t>;

  void add(std::string_view key, uint64_t amount);
  // Heaviest first.
  std::vector<Sum> top(size_t count) const;

 private:
  std::map<std::string, uint64_t, std::less<>> sums_;
  size_t key_bytes_ = 0;
};

class HotKeys final : public CommandObserver {
 public:
  struct Options {
    bool by_time = false;
    bool by_traffic = false;
    int64_t count = 10;
    int64_t seconds = 0;  // 0 means until it is stopped.
    int64_t sample_ratio = 1;
  };
  struct Moment {
    int64_t unix_ms;
    int64_t user_cpu_ms;
    int64_t system_cpu_ms;
  };
  struct Session {
    Options options;
    Moment start;
    std::optional<Moment> end;
    uint64_t all_microseconds = 0;
    uint64_t all_bytes = 0;
    uint64_t sampled_bytes = 0;
    HeaviestKeys microseconds;
    HeaviestKeys bytes;
  };

  HotKeys(const Clock& clock, Random& random, CommandObservers& observers)
      : clock_(clock), random_(random), observers_(observers) {}

  Moment now() const;
  // The latest one, until reset().
  const std::optional<Session>& session() const { return session_; }
  bool active() const { return session_ && !session_->end; }

  void start(const Options& options);
  void stop();
  void reset() { session_.reset(); }
  // Stops a session whose DURATION is over.
  void tick();

  void after_command(const Client& /*client*/, const KnownCommand& /*command*/, Arguments /*words*/,
                     bool /*retried*/) override {}
  void after_request(const KnownCommand& command, Arguments words, int64_t microseconds,
                     size_t reply_bytes) override;

 private:
  const Clock& clock_;
  Random& random_;
  CommandObservers& observers_;
  std::optional<Session> session_;
};

}  // namespace cowbell
