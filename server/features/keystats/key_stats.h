#pragma once

// Samples what clients do with keys: who writes, what is evicted, what is hot, and what other sizes
// of cache would miss. KEYSTATS and INFO show it.

#include "server/core/observers.h"
#include "server/features/keystats/hot_key_relay.h"
#include "server/features/keystats/miss_forecast.h"
#include "server/features/keystats/sample_log.h"

namespace cowbell {

class CommandTable;
class Entry;
class Info;
class InfoText;
struct CallStack;
struct Hooks;
struct Settings;

class KeyStats final : public CommandSampler {
 public:
  KeyStats(const Settings& settings, Keyspace& keyspace, Evictor& evictor, const CallStack& calls,
           CommandObservers& observers, ChangeFeed& changes, Hooks& hooks, Info& info);

  // `feeds_replicas` is whether a replica is there and the stream may grow.
  void tick(int64_t hz, bool feeds_replicas);

  // Makes all samples so far readable, and returns the number of their period.
  uint64_t close_period();
  const SampleLog& writes() const { return writes_; }
  const SampleLog& evictions() const { return evictions_; }
  const SampleLog& uses() const { return uses_; }
  // The time that uses() covers, as of close_period().
  int64_t uses_ms() const;

 private:
  void sample(const KnownCommand& command, Arguments words, int database) override;
  void sample_write(const KnownCommand& command, Arguments words, int database);
  void sample_use(const KnownCommand& command, Arguments words, int database);
  void sample_eviction(const Entry& victim);
  void write_info(InfoText& text) const;

  Keyspace& keyspace_;
  const CallStack& calls_;
  CommandObservers& observers_;
  Random random_;
  SampleLog writes_;
  SampleLog evictions_;
  SampleLog uses_;
  MissForecast forecast_;
  HotKeyRelay relay_;
  bool on_ = false;
  uint64_t evicted_bytes_ = 0;  // Since the last sample.
  uint64_t evicted_step_ = 0;
  uint64_t period_ = 0;
  int64_t second_began_ms_ = 0;
  // The seconds that uses() covers: each one's period, and when it began.
  std::deque<std::pair<uint64_t, int64_t>> seconds_;
};

void add_keystats_commands(CommandTable& table, KeyStats& stats);

}  // namespace cowbell
