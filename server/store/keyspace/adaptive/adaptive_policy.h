#pragma once

// allkeys-adaptive and volatile-adaptive: evicts the key that the ReuseModel values least.
//
// The model decides between recency and frequency, and learns that scans and one-time keys are
// worth nothing. It learns from evicted keys too, since the GhostTable shows which came back; such
// a key also gets its history back. Candidates come from random samples, as under LRU, and from a
// queue of the newest keys, so that a useless key can go long before a sample would find it.

#include <array>
#include <optional>

#include "server/store/keyspace/access_clock.h"
#include "server/store/keyspace/adaptive/ghost_table.h"
#include "server/store/keyspace/adaptive/reuse_model.h"

namespace cowbell {

class Random;

class AdaptivePolicy {
 public:
  // A key as it was when it became a candidate.
  struct Candidate {
    uint64_t hash = 0;
    int32_t database = 0;
    UseHistory history;
  };

  AdaptivePolicy(AccessClock& clock, Random& random) : clock_(clock), random_(random) {}

  size_t bytes() const { return ghosts_.bytes() + newest_.bytes(); }
  // Sizes the tables for a cache of so many keys and bytes; 0 bytes frees them.
  void fit(size_t keys, size_t cache_bytes);

  UseHistory admit(int database, uint64_t hash);
  UseHistory after_use(UseHistory history, bool evictable) {
    if (--uses_until_tick_ <= 0) tick();
    const uint32_t age = clock_.ticks_since(history.tick);
    if (evictable) model_.count_reuse(ReuseModel::group_of(history.uses, age));
    // Uses in quick succession say little about the future, and count as one.
    return age == 0 ? history : used_again(history, age);
  }

  // To evict: sample() as many keys as begin_choice() says and offer() those that it wants, then
  // take_candidate() until one is unchanged, and report that one as evicted(). The samples of
  // several choices are taken together, so that their cache misses overlap.
  size_t begin_choice(size_t samples_per_choice);
  // The key stands for `keys` like it.
  bool sample(UseHistory history, float keys) {
    const size_t group = group_of(history);
    model_.count_presence(group, keys * choices_sampled_for_);
    return pooled_ < kPoolSize || model_.worth(group) < pool_[0].worth;
  }
  void offer(const Candidate& candidate);
  std::optional<Candidate> take_candidate();
  void evicted(const Candidate& victim);
  // The likely next victim, if there is one, so that its memory can be fetched ahead.
  const Candidate* prefetch_next() const {
    if (pooled_ == 0) return nullptr;
    const Candidate& next = pool_[pooled_ - 1].candidate;
    if (ghosts_.capacity() != 0) ghosts_.prefetch(next.hash);
    return &next;
  }

 private:
  struct Pooled {
    Candidate candidate;
    float worth;
  };
  static constexpr size_t kPoolSize = 16;

  size_t group_of(UseHistory history) const {
    return ReuseModel::group_of(history.uses, clock_.ticks_since(history.tick));
  }
  UseHistory used_again(UseHistory history, uint32_t age);
  void tick();
  void begin_lesson();

  AccessClock& clock_;
  Random& random_;
  int64_t uses_per_tick_ = 1;
  int64_t uses_until_tick_ = 1;
  int64_t countable_uses_ = 0;
  // A lesson is the evictions after which the model learns.
  int64_t lesson_began_ = 0;
  size_t choices_ = 0;
  size_t choices_per_lesson_ = 1;
  size_t choices_unsampled_ = 0;
  float choices_sampled_for_ = 1;
  ReuseModel model_;
  GhostTable ghosts_;
  UnsharedArray<Candidate> newest_;  // A ring.
  size_t next_newest_ = 0;
  std::array<Pooled, kPoolSize> pool_{};  // The one worth least is last.
  size_t pooled_ = 0;
};

}  // namespace cowbell
