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
  settings_.maxmemory_samples = std::min<int64_t>(real.maxmemory_samples, 10);
  settings_.maxmemory = std::max<int64_t>(capacity_bytes, 1);
  tracker_.follow_policy();
}

ModelCache::Item* ModelCache::find(uint64_t hash) {
  const auto place = places_.find(hash);
  if (!place) return nullptr;
  Item& item = items_[*place];
  if (item.key.expiry == kNoExpiry || item.key.expiry >= now_ms_) return &item;
  erase(hash);
  return nullptr;
}

bool ModelCache::read(uint64_t hash, bool server_hit) {
  Item* item = find(hash);
  if (item == nullptr) return false;
  item->stamp = tracker_.after_use(item->stamp, item->key.expiry != kNoExpiry);
  item->awaits_refill = !server_hit;
  return true;
}

int ModelCache::write(const Key& key) {
  if (Item* item = find(key.hash)) {
    if (std::exchange(item->awaits_refill, false)) return 0;
    count(*item, -1);
    item->key = key;
    item->stamp = settings_.counts_only_changes()
                      ? tracker_.after_change()
                      : tracker_.after_use(item->stamp, key.expiry != kNoExpiry);
    count(*item, 1);
  } else {
    places_.set(key.hash, items_.size());
    count(items_.emplace_back(Item{key, tracker_.admit(0, key.hash)}), 1);
  }
  return make_room();
}

void ModelCache::count(const Item& item, int sign) {
  bytes_ += sign * int64_t{item.key.bytes};
  if (item.key.expiry != kNoExpiry) timed_ += sign;
}

void ModelCache::erase(uint64_t hash) {
  const auto place = places_.find(hash);
  if (!place) return;
  count(items_[*place], -1);
  items_[*place] = items_.back();
  places_.set(items_[*place].key.hash, *place);
  items_.pop_back();
  places_.erase(hash);
}

void ModelCache::erase_if(FunctionRef<bool(const Key&)> condition) {
  for (size_t place = items_.size(); place-- > 0;) {
    if (condition(items_[place].key)) erase(items_[place].key.hash);
  }
}

// A few keys at a time, so that no command waits for a limit that has just been lowered.
int ModelCache::make_room() {
  constexpr int kMostAtOnce = 32;
  int evicted = 0;
  while (evicted < kMostAtOnce && bytes_ + int64_t(tracker_.policy_bytes()) > settings_.maxmemory) {
    const Item* victim = settings_.adapts() ? least_worth() : idlest();
    if (victim == nullptr) break;
    erase(victim->key.hash);
    ++evicted;
  }
  return evicted;
}

bool ModelCache::is_evictable(const Item& item) const {
  return item.key.expiry != kNoExpiry || !settings_.evicts_only_timed_keys();
}

// Neighbours are a fair sample, since each new key comes to lie where a victim was. It visits fewer
// if few may be evicted.
void ModelCache::draw(size_t count, FunctionRef<void(const Item&)> visit) {
  constexpr size_t kTriesPerKey = 16;
  size_t place = random_.below(items_.size());
  for (size_t tries = std::min(count * kTriesPerKey, items_.size()); tries > 0 && count > 0;
       --tries) {
    if (is_evictable(items_[place])) {
      visit(items_[place]);
      --count;
    }
    if (++place == items_.size()) place = 0;
  }
}

const ModelCache::Item* ModelCache::idlest() {
  const auto idleness = [this](const Item& item) {
    return settings_.maxmemory_policy == EvictionPolicy::kVolatileTtl
               ? UINT64_MAX - item.key.expiry
               : tracker_.idleness(item.stamp);
  };
  // Twice the samples stand in for the evictor's pool.
  const int64_t samples = settings_.evicts_at_random() ? 1 : 2 * settings_.maxmemory_samples;
  const Item* idlest = nullptr;
  uint64_t most = 0;
  draw(samples, [&](const Item& item) {
    if (const uint64_t score = idleness(item); idlest == nullptr || score > most) {
      idlest = &item;
      most = score;
    }
  });
  return idlest;
}

const ModelCache::Item* ModelCache::least_worth() {
  AdaptivePolicy& policy = tracker_.adaptive();
  const size_t keys = settings_.evicts_only_timed_keys() ? size_t(timed_) : items_.size();
  const size_t samples = std::min(policy.begin_choice(settings_.maxmemory_samples), keys);
  draw(samples, [&](const Item& item) {
    const UseHistory history = tracker_.history(item.stamp);
    if (policy.sample(history, float(keys) / float(samples)))
      policy.offer({item.key.hash, 0, history});
  });
  while (const auto candidate = policy.take_candidate()) {
    const Item* item = find(candidate->hash);
    if (item != nullptr && is_evictable(*item) &&
        tracker_.history(item->stamp) == candidate->history) {
      policy.evicted(*candidate);
      return item;
    }
  }
  return nullptr;
}

}  // namespace cowbell
