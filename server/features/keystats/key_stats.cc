#include "server/features/keystats/key_stats.h"

#include <fmt/core.h>

#include <cmath>

#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/store/keyspace/evictor.h"

namespace cowbell {
namespace {

constexpr uint64_t kFirstByteStep = 1024;
constexpr size_t kSecondsOfUses = 10;
// While the relay has room, at least one command in about this many is offered to it.
constexpr uint64_t kLongestRelayStep = 32;

std::string clipped(std::string_view text) {
  return std::string(text.substr(0, KeySample::kLongestText));
}

struct DrawnKey {
  std::string_view key;
  uint64_t out_of = 0;
};

// One of the command's keys whose flags include none of `unwanted`, each as likely as the others.
DrawnKey draw_key(Random& random, const KnownCommand& command, Arguments words, uint16_t unwanted) {
  DrawnKey drawn;
  command.for_each_key(words, [&](std::string_view key, uint16_t flags) {
    if ((flags & (unwanted | kKeyIsChannel)) == 0 && random.below(++drawn.out_of) == 0)
      drawn.key = key;
  });
  return drawn;
}

MissForecast::Intent intent_of(const KnownCommand& command) {
  if (!command.has(kWrite)) return MissForecast::Intent::kRead;
  return (command.keys[0].flags & kKeyDelete) != 0 ? MissForecast::Intent::kDelete
                                                   : MissForecast::Intent::kWrite;
}

}  // namespace

KeyStats::KeyStats(const Settings& settings, Keyspace& keyspace, Evictor& evictor,
                   const CallStack& calls, CommandObservers& observers, ChangeFeed& changes,
                   Hooks& hooks, Info& info)
    : keyspace_(keyspace),
      calls_(calls),
      observers_(observers),
      random_(keyspace.context().random.next()),
      writes_(random_, kFirstByteStep),
      evictions_(random_, kFirstByteStep),
      uses_(random_, 1),
      forecast_(keyspace, evictor),
      relay_(keyspace, changes, settings.replication.repl_backlog_size) {
  evictor.set_victim_listener([this](const Entry& victim) { sample_eviction(victim); });
  hooks.stats_reset.add([this] { forecast_.reset_stats(); });
  info.add(InfoSection::kStats, [this](InfoText& text) { write_info(text); });
}

void KeyStats::tick(int64_t hz, bool feeds_replicas) {
  on_ = keyspace_.settings().keystats;
  observers_.set_sampler(on_ ? this : nullptr);
  forecast_.tick();
  relay_.tick(hz, on_ && feeds_replicas);
  if (relay_.wants_keys()) command_step_ = std::min(command_step_, kLongestRelayStep);
  const int64_t now_ms = keyspace_.now_ms();
  if (std::abs(now_ms - second_began_ms_) < 1000) return;
  uses_.close_period(close_period());
  if (second_began_ms_ != 0) seconds_.emplace_back(period_, second_began_ms_);
  second_began_ms_ = now_ms;
  if (seconds_.size() > kSecondsOfUses) {
    uses_.forget_up_to(seconds_.front().first);
    seconds_.pop_front();
  }
  command_step_ = uses_.next_step();
}

uint64_t KeyStats::close_period() {
  ++period_;
  writes_.close_period(period_);
  evictions_.close_period(period_);
  byte_step_ = writes_.next_step();
  evicted_step_ = evictions_.next_step();
  return period_;
}

int64_t KeyStats::uses_ms() const {
  return seconds_.empty() ? 0 : std::max<int64_t>(second_began_ms_ - seconds_.front().second, 0);
}

void KeyStats::sample(const KnownCommand& command, Arguments words, int database) {
  if (!keyspace_.access_log().empty()) forecast_.follow_command(intent_of(command));
  if (grown_bytes_ >= byte_step_ && command.has(kWrite)) sample_write(command, words, database);
  if (commands_ >= command_step_) sample_use(command, words, database);
}

void KeyStats::sample_write(const KnownCommand& command, Arguments words, int database) {
  KeySample sample{std::exchange(grown_bytes_, 0), database,
                   clipped(draw_key(random_, command, words, kKeyRO).key), command.name};
  if (const Client* client = calls_.client; client != nullptr && client->link != nullptr) {
    sample.client_address = clipped(client->link->facts().address);
    sample.client_name = clipped(client->name);
  }
  if (sample.weight != 0) writes_.add(std::move(sample));
  byte_step_ = writes_.next_step();
}

void KeyStats::sample_use(const KnownCommand& command, Arguments words, int database) {
  // A script's keys are counted as the commands that it runs use them.
  const bool uses_keys = command.has(kReadOnly | kWrite) && !command.has(kSkipMonitor);
  const DrawnKey drawn = uses_keys ? draw_key(random_, command, words, 0) : DrawnKey();
  const uint64_t commands = std::exchange(commands_, 0);
  if (drawn.out_of != 0) uses_.add({commands * drawn.out_of, database, clipped(drawn.key)});
  if (relay_.wants_keys()) {
    const bool read = drawn.out_of != 0 && command.has(kReadOnly);
    relay_.offer(database, read ? std::optional(drawn.key) : std::nullopt);
  }
  command_step_ = uses_.next_step();
  if (relay_.wants_keys()) command_step_ = std::min(command_step_, kLongestRelayStep);
}

void KeyStats::sample_eviction(const Entry& victim) {
  if (!on_) return;
  evicted_bytes_ += victim.bytes();
  if (evicted_bytes_ < evicted_step_) return;
  evictions_.add({std::exchange(evicted_bytes_, 0), 0, clipped(victim.key())});
  evicted_step_ = evictions_.next_step();
}

void KeyStats::write_info(InfoText& text) const {
  if (on_) text.field("keystats_period", period_);
  const std::optional<MissForecast::Curve> curve = forecast_.curve();
  if (!curve) return;
  std::string ratios;
  for (size_t index = 0; index < MissForecast::kScales.size(); ++index) {
    ratios += fmt::format("{}{}={:.4f}", index == 0 ? "" : ",", MissForecast::kScales[index],
                          curve->miss_ratios[index]);
  }
  text.field("forecast_miss_ratio", ratios);
  if (curve->adaptive_miss_ratio)
    text.field("forecast_adaptive_miss_ratio", *curve->adaptive_miss_ratio, 4);
  text.field("forecast_reads", curve->reads);
  text.field("forecast_one_key_in", curve->one_key_in);
}

}  // namespace cowbell
