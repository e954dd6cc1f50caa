#include "server/features/keystats/model_cache.h"

#include <utility>

#include "server/store/keyspace/adaptive/adaptive_policy.h"

namespace cowbell {

ModelCache::ModelCache(const int64_t& now_ms, uint64_t seed)
    : now_ms_(now_ms), random_(seed), tracker_(settings_, random_, now_ms, [this] {
        return settings_.evicts_only_timed_keys() ? size_t(timed_) : items_.size();
      }) {}

void ModelCache::configure(const KeyspaceSettings& real, int64_t capacity_bytes) {
  tracker_.follow_policy();
  settings_ = real;
  settings_.maxmemory = std::max<int64_t>(capacity_bytes, 1);
  tracker_.follow_policy();
}

ModelCache::Item* ModelCache::find(uint64_t hash) {
  const auto place = places_.find(hash);
  if (place == places_.end()) return nullptr;
  Item& item = items_[place->second];
  if (item.key.expiry == kNoDeadline || item.key.expiry >= now_ms_) return &item;
  erase(hash);
  return nullptr;
}

bool ModelCache::read(uint64_t hash, bool server_hit) {
  Item* item = find(hash);
  if (item == nullptr) return false;
  item->stamp = tracker_.after_use(item->stamp, item->key.expiry != kNoDeadline);
  item->awaits_refill = !server_hit;
  return true;
}

void ModelCache::write(const Key& key) {
  if (Item* item = find(key.hash)) {
    if (std::exchange(item->awaits_refill, false)) return;
    count(*item, -1);
    item->key = key;
    item->stamp = settings_.counts_only_changes()
                      ? tracker_.after_change()
                      : tracker_.after_use(item->stamp, key.expiry != kNoDeadline);
    count(*item, 1);
  } else {
    places_.emplace(key.hash, items_.size());
    count(items_.emplace_back(Item{key, tracker_.admit(0, key.hash)}), 1);
  }
  make_room();
}

void ModelCache::count(const Item& item, int sign) {
  bytes_ += sign * int64_t{item.key.bytes};
  if (item.key.expiry != kNoDeadline) timed_ += sign;
}

void ModelCache::erase(uint64_t hash) {
  const auto found = places_.find(hash);
  if (found == places_.end()) return;
  const uint32_t place = found->second;
  count(items_[place], -1);
  items_[place] = items_.back();
  places_[items_[place].key.hash] = place;
  items_.pop_back();
  places_.erase(found);
}

void ModelCache::erase_if(FunctionRef<bool(const Key&)> condition) {
  for (size_t place = items_.size(); place-- > 0;) {
    if (condition(items_[place].key)) erase(items_[place].key.hash);
  }
}

// A few keys at a time, so that no command waits for a limit that has just been lowered.
void ModelCache::make_room() {
  constexpr int kMostAtOnce = 32;
  for (int evicted = 0; evicted < kMostAtOnce; ++evicted) {
    if (bytes_ + int64_t(tracker_.policy_bytes()) <= settings_.maxmemory) return;
    const Item* victim = settings_.adapts() ? least_worth() : idlest();
    if (victim == nullptr) return;
    erase(victim->key.hash);
  }
}

bool ModelCache::is_evictable(const Item& item) const {
  return item.key.expiry != kNoDeadline || !settings_.evicts_only_timed_keys();
}

// Null if it finds no key that the policy may evict.
const ModelCache::Item* ModelCache::draw() {
  constexpr int kTries = 16;
  for (int tried = 0; tried < kTries && !items_.empty(); ++tried) {
    const Item& item = items_[random_.below(items_.size())];
    if (is_evictable(item)) return &item;
  }
  return nullptr;
}

const ModelCache::Item* ModelCache::idlest() {
  const auto idleness = [this](const Item& item) {
    return settings_.maxmemory_policy == EvictionPolicy::kVolatileTtl
               ? UINT64_MAX - item.key.expiry
               : tracker_.idleness(item.stamp);
  };
  // Twice the samples stand in for the evictor's pool.
  const int64_t samples =
      settings_.evicts_at_random() ? 1 : 2 * std::min<int64_t>(settings_.maxmemory_samples, 10);
  const Item* idlest = nullptr;
  uint64_t most = 0;
  for (int64_t drawn = 0; drawn < samples; ++drawn) {
    const Item* item = draw();
    if (item == nullptr) break;
    if (const uint64_t score = idleness(*item); idlest == nullptr || score > most) {
      idlest = item;
      most = score;
    }
  }
  return idlest;
}

const ModelCache::Item* ModelCache::least_worth() {
  AdaptivePolicy& policy = tracker_.adaptive();
  const size_t keys = settings_.evicts_only_timed_keys() ? size_t(timed_) : items_.size();
  policy.begin_choice();
  for (size_t drawn = 0; drawn < AdaptivePolicy::kFewestSamples; ++drawn) {
    const Item* item = draw();
    if (item == nullptr) break;
    const UseHistory history = tracker_.history(item->stamp);
    if (policy.sample(history, float(keys) / AdaptivePolicy::kFewestSamples))
      policy.offer({item->key.hash, 0, history});
  }
  while (const auto candidate = policy.take_candidate()) {
    const Item* item = find(candidate->hash);
    if (item != nullptr && is_evictable(*item) &&
        tracker_.history(item->stamp) == candidate->history) {
      policy.evicted(*candidate);
      return item;
    }
  }
  return draw();
}

}  // namespace cowbell
