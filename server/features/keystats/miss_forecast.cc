#include "server/features/keystats/miss_forecast.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// Past either bound the share of sampled keys is halved. They hold the memory to about a megabyte
// and the work to under 1% of the command thread.
constexpr size_t kMostModelledKeys = 16'384;
constexpr int64_t kStepsPerSecond = 24'000;
constexpr int64_t kMostStepsSaved = 4 * kStepsPerSecond;
// It is doubled again after this long well under both.
constexpr int kCalmSecondsToWiden = 15;

constexpr uint32_t kTableBytesPerKey = 12;
constexpr double kFewestSampledReads = 500;
constexpr int64_t kHalfLifeMs = 600'000;
constexpr double kFewestReadsToHalve = 200'000;

uint32_t identity_of(const HashTable& table) { return static_cast<uint32_t>(table.hash("")); }

std::optional<ModelCache::Key> modelled_key(const Keyspace& keyspace,
                                            const AccessLog::LookUp& look_up) {
  const HashTable& table = keyspace.database(look_up.database).table();
  const auto* entry = static_cast<const Entry*>(table.find(look_up.hash, [&](const void* item) {
    return table.hash(static_cast<const Entry*>(item)->key()) == look_up.hash;
  }));
  if (entry == nullptr || keyspace.is_expired(*entry)) return std::nullopt;
  const size_t bytes = std::min<size_t>(entry->bytes() + kTableBytesPerKey, UINT32_MAX);
  return ModelCache::Key{look_up.hash, entry->expires_at(), uint32_t(bytes), identity_of(table)};
}

}  // namespace

MissForecast::MissForecast(Keyspace& keyspace, const Evictor& evictor)
    : keyspace_(keyspace), evictor_(evictor) {}

MissForecast::~MissForecast() = default;

void MissForecast::tick() {
  const KeyspaceSettings& settings = keyspace_.settings();
  now_ms_ = keyspace_.now_ms();
  const int64_t passed_ms =
      std::clamp<int64_t>(now_ms_ - std::exchange(ticked_ms_, now_ms_), 0, 60'000);
  allowance_ = std::min(allowance_ + passed_ms * kStepsPerSecond / 1000, kMostStepsSaved);
  keyspace_.access_log().clear();
  if (!settings.keystats || settings.maxmemory == 0 ||
      settings.maxmemory_policy == EvictionPolicy::kNoEviction) {
    keyspace_.access_log().cover_none();
    return models_.clear();
  }
  if (models_.empty() || policy_ != settings.maxmemory_policy) start();
  if (std::exchange(limit_, settings.maxmemory) != settings.maxmemory) count_afresh();
  count_real_reads();
  if (std::abs(now_ms_ - second_began_ms_) >= 1000) each_second();
  configure_models();
}

void MissForecast::start() {
  policy_ = keyspace_.settings().maxmemory_policy;
  models_.clear();
  while (models_.size() < (keyspace_.settings().adapts() ? kAdaptive : kModels)) {
    models_.push_back(std::make_unique<ModelCache>(now_ms_, keyspace_.context().random.next()));
  }
  allowance_ = kMostStepsSaved;
  shift_ = 0;
  while (keyspace_.size() * models_.size() >> shift_ > kMostModelledKeys) ++shift_;
  count_afresh();
}

void MissForecast::configure_models() {
  keyspace_.access_log().cover_one_in(shift_);
  for (size_t index = 0; index < models_.size(); ++index) {
    KeyspaceSettings settings = keyspace_.settings();
    if (index == kAdaptive) {
      settings.maxmemory_policy = settings.evicts_only_timed_keys()
                                      ? EvictionPolicy::kVolatileAdaptive
                                      : EvictionPolicy::kAllKeysAdaptive;
    }
    const double limit = double(limit_) * kScales[index == kAdaptive ? kPresent : index];
    const double room = std::min(limit - double(evictor_.overhead()), 0x1p62);
    models_[index]->configure(settings, int64_t(room) >> shift_);
  }
}

void MissForecast::reset_stats() {
  count_afresh();
  hits_seen_ = misses_seen_ = 0;
}

void MissForecast::count_afresh() {
  counts_ = {};
  hits_seen_ = keyspace_.stats().hits;
  misses_seen_ = keyspace_.stats().misses;
  halved_ms_ = now_ms_;
}

void MissForecast::count_real_reads() {
  const KeyspaceStats& stats = keyspace_.stats();
  const uint64_t misses = stats.misses - std::exchange(misses_seen_, stats.misses);
  counts_.misses += double(misses);
  counts_.reads += double(misses + stats.hits - std::exchange(hits_seen_, stats.hits));
  if (now_ms_ - halved_ms_ < kHalfLifeMs || counts_.reads < kFewestReadsToHalve) return;
  halved_ms_ = now_ms_;
  counts_.reads /= 2;
  counts_.misses /= 2;
  counts_.sampled_reads /= 2;
  for (double& model_misses : counts_.model_misses) model_misses /= 2;
}

void MissForecast::each_second() {
  const bool calm =
      steps_this_second_ < kStepsPerSecond / 3 && modelled_keys() < kMostModelledKeys / 3;
  calm_seconds_ = calm ? calm_seconds_ + 1 : 0;
  if (calm_seconds_ >= kCalmSecondsToWiden) {
    calm_seconds_ = 0;
    if (shift_ > 0) --shift_;
  }
  second_began_ms_ = now_ms_;
  steps_this_second_ = 0;
  forget_dead_keys();
}

void MissForecast::forget_dead_keys() {
  std::vector<uint32_t> tables;
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    const HashTable& table = keyspace_.database(number).table();
    if (table.size() != 0) tables.push_back(identity_of(table));
  }
  std::ranges::sort(tables);
  for (const auto& model : models_) {
    model->erase_if([&](const ModelCache::Key& key) {
      return (key.expiry != kNoExpiry && key.expiry < now_ms_) ||
             !std::ranges::binary_search(tables, key.table);
    });
  }
}

size_t MissForecast::modelled_keys() const {
  size_t keys = 0;
  for (const auto& model : models_) keys += model->size();
  return keys;
}

void MissForecast::sample_fewer_keys() {
  if (shift_ == AccessLog::kMostShift) return;
  ++shift_;
  allowance_ = std::max(allowance_, kStepsPerSecond / 4);
  configure_models();
  const AccessLog& log = keyspace_.access_log();
  for (const auto& model : models_) {
    model->erase_if([&](const ModelCache::Key& key) { return !log.covers(key.hash); });
  }
}

void MissForecast::follow_command(Intent intent) {
  AccessLog& log = keyspace_.access_log();
  now_ms_ = keyspace_.now_ms();
  const uint64_t reads = keyspace_.stats().hits + keyspace_.stats().misses;
  for (const AccessLog::LookUp& look_up : log.look_ups()) {
    const std::optional<ModelCache::Key> key = modelled_key(keyspace_, look_up);
    const bool was_read = reads != look_up.reads_before;
    if (was_read) read(look_up.hash, look_up.found, key);
    if (intent == Intent::kRead) continue;
    for (const auto& model : models_) {
      if (key) {
        spend(model->write(*key));
      } else if (look_up.found || intent == Intent::kDelete) {
        // A deletion counts even if the server had evicted the key: a larger cache may hold it.
        model->erase(look_up.hash);
      }
    }
  }
  spend(int64_t(log.look_ups().size()));
  log.clear();
  if (allowance_ < 0 || modelled_keys() > kMostModelledKeys) sample_fewer_keys();
}

void MissForecast::spend(int64_t steps) {
  allowance_ -= steps;
  steps_this_second_ += steps;
}

void MissForecast::read(uint64_t hash, bool server_hit, const std::optional<ModelCache::Key>& key) {
  std::array<bool, kModels> hits{};
  for (size_t index = 0; index < models_.size(); ++index) {
    hits[index] = models_[index]->read(hash, server_hit);
  }
  ++counts_.sampled_reads;
  // The server has had this key since before it was sampled, so it says nothing about size.
  const bool unseen = server_hit && std::ranges::count(hits, true) == 0;
  for (size_t index = 0; index < models_.size(); ++index) {
    if (hits[index]) continue;
    if (!unseen) counts_.model_misses[index] += std::ldexp(1, int(shift_));
    // The application would have fetched the key and written it.
    if (server_hit && key) spend(models_[index]->write(*key));
  }
}

std::optional<MissForecast::Curve> MissForecast::curve() const {
  if (models_.empty() || counts_.sampled_reads < kFewestSampledReads) return std::nullopt;
  const KeyspaceStats& stats = keyspace_.stats();
  const double misses = counts_.misses + double(stats.misses - misses_seen_);
  const double reads =
      counts_.reads + double(stats.misses - misses_seen_ + stats.hits - hits_seen_);
  if (reads == 0) return std::nullopt;
  const double real = misses / reads;
  const double modelled = counts_.model_misses[kPresent] / reads;
  // Fewer misses are a share of the real ones, and further misses come on top of them.
  const auto corrected = [&](size_t index) {
    const double ratio = counts_.model_misses[index] / reads;
    return ratio < modelled ? real * ratio / modelled : std::min(real + ratio - modelled, 1.0);
  };
  Curve curve{.reads = uint64_t(reads), .one_key_in = uint64_t{1} << shift_};
  curve.miss_ratios[0] = std::max(corrected(0), real);
  curve.miss_ratios[kPresent] = real;
  for (size_t index = kPresent + 1; index <= kLargest; ++index) {
    curve.miss_ratios[index] = std::min(corrected(index), curve.miss_ratios[index - 1]);
  }
  if (models_.size() > kAdaptive) curve.adaptive_miss_ratio = corrected(kAdaptive);
  return curve;
}

}  // namespace cowbell
