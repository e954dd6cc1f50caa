#include "server/store/keyspace/adaptive/adaptive_policy.h"

#include <utility>

#include "common/random.h"

namespace cowbell {
namespace {

// The clock ticks this often while as many keys are used as the cache holds.
constexpr size_t kTicksPerCacheful = 64;
// It counts no more uses than this for each new key. A cache that hardly misses would otherwise run
// the clock round while its keys are still there.
constexpr int64_t kMostUsesPerAdmission = 32;
constexpr int64_t kMostTicksSaved = 256;
// After this long without a use, half of a key's count is forgotten.
constexpr double kFadingTicks = 4000;

constexpr size_t kGhostsPerKey = 4;
constexpr size_t kGhostsPercentOfMemory = 3;
constexpr size_t kKeysPerNewest = 32;

constexpr size_t kChoicesPerSampling = 4;
constexpr size_t kLessonsPerTurnover = 32;
constexpr size_t kFewestChoicesPerLesson = 128;
// Samples that were taken after a longer lull than this do not describe it.
constexpr int64_t kLongestLessonTicks = 8192;

}  // namespace

void AdaptivePolicy::fit(size_t keys, size_t cache_bytes) {
  uses_per_tick_ = std::max<int64_t>(int64_t(keys / kTicksPerCacheful), 1);
  uses_until_tick_ = std::min(uses_until_tick_, uses_per_tick_);
  choices_per_lesson_ = std::max(keys / kLessonsPerTurnover, kFewestChoicesPerLesson);
  const size_t affordable = cache_bytes / 100 * kGhostsPercentOfMemory / GhostTable::kBytesPerKey;
  const size_t wanted = std::min(keys * kGhostsPerKey, affordable);
  // A new size costs the ghosts, so it takes more than a small change.
  if (wanted <= ghosts_.capacity() * 5 / 4 && wanted >= ghosts_.capacity() * 2 / 3) return;
  ghosts_.reset(wanted);
  newest_.reset(wanted == 0 ? 0 : keys / kKeysPerNewest + 2);
  next_newest_ = 0;
}

void AdaptivePolicy::tick() {
  uses_until_tick_ = uses_per_tick_;
  if (countable_uses_ < uses_per_tick_) return;
  countable_uses_ -= uses_per_tick_;
  clock_.add_tick();
}

UseHistory AdaptivePolicy::used_again(UseHistory history, uint32_t age) {
  const double faded = history.uses * kFadingTicks / (kFadingTicks + age);
  const auto uses = static_cast<uint32_t>(faded + random_.fraction()) + 1;
  return {static_cast<uint16_t>(clock_.now()),
          static_cast<uint8_t>(std::min(uses, UseHistory::kMostUses))};
}

UseHistory AdaptivePolicy::admit(int database, uint64_t hash) {
  countable_uses_ =
      std::min(countable_uses_ + kMostUsesPerAdmission, uses_per_tick_ * kMostTicksSaved);
  if (--uses_until_tick_ <= 0) tick();
  UseHistory history{static_cast<uint16_t>(clock_.now()), 0};
  if (ghosts_.capacity() == 0) return history;
  if (const std::optional<UseHistory> ghost = ghosts_.take(hash)) {
    model_.count_reuse(group_of(*ghost));
    history = used_again(*ghost, clock_.ticks_since(ghost->tick));
  }
  const Candidate leaving = std::exchange(newest_[next_newest_], {hash, database, history});
  if (++next_newest_ == newest_.size()) next_newest_ = 0;
  if (leaving.hash != 0) offer(leaving);
  return history;
}

size_t AdaptivePolicy::begin_choice(size_t samples_per_choice) {
  const int64_t ticks = clock_.ticks() - lesson_began_;
  if (ticks < 0 || ticks > kLongestLessonTicks) {
    model_.discard_fresh();
    begin_lesson();
  } else if (choices_ >= choices_per_lesson_) {
    model_.learn(float(ticks) / float(choices_));
    begin_lesson();
  }
  ++choices_;
  if (++choices_unsampled_ < kChoicesPerSampling && pooled_ >= kPoolSize / 2) return 0;
  choices_sampled_for_ = float(std::exchange(choices_unsampled_, 0));
  return samples_per_choice * kChoicesPerSampling;
}

void AdaptivePolicy::begin_lesson() {
  lesson_began_ = clock_.ticks();
  choices_ = 0;
  const auto pool = pool_;
  const size_t count = std::exchange(pooled_, 0);
  for (size_t index = 0; index < count; ++index) offer(pool[index].candidate);
}

void AdaptivePolicy::offer(const Candidate& candidate) {
  const float worth = model_.worth(group_of(candidate.history));
  size_t rank = 0;
  if (pooled_ < kPoolSize) {
    for (rank = pooled_++; rank > 0 && pool_[rank - 1].worth <= worth; --rank) {
      pool_[rank] = pool_[rank - 1];
    }
  } else if (worth < pool_[0].worth) {
    for (; rank + 1 < kPoolSize && pool_[rank + 1].worth > worth; ++rank) {
      pool_[rank] = pool_[rank + 1];
    }
  } else {
    return;
  }
  pool_[rank] = {candidate, worth};
}

std::optional<AdaptivePolicy::Candidate> AdaptivePolicy::take_candidate() {
  if (pooled_ == 0) return std::nullopt;
  const Candidate& candidate = pool_[--pooled_].candidate;
  if (ghosts_.capacity() != 0) ghosts_.prefetch(candidate.hash);
  return candidate;
}

void AdaptivePolicy::evicted(const Candidate& victim) {
  if (ghosts_.capacity() == 0) return;
  const float stands_for = float(ghosts_.capacity()) / GhostTable::kWays;
  ghosts_.visit_near(victim.hash,
                     [&](UseHistory ghost) { model_.count_presence(group_of(ghost), stands_for); });
  ghosts_.remember(victim.hash, victim.history, clock_.now());
}

}  // namespace cowbell
