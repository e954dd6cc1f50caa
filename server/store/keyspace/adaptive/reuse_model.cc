#include "server/store/keyspace/adaptive/reuse_model.h"

namespace cowbell {

void ReuseModel::learn(float ticks) {
  constexpr float kKept = 0.98F;
  constexpr float kKeptAfterSurprise = 0.5F;
  constexpr float kNegligible = 1e-6F;  // Arithmetic on far smaller floats is slow.
  for (size_t group = 0; group < learnt_.size(); ++group) {
    Evidence& learnt = learnt_[group];
    const Evidence fresh{float(reuses_[group]), sampled_[group] * ticks};
    const float kept = learnt.is_surprised_by(fresh) ? kKeptAfterSurprise : kKept;
    learnt = {learnt.reuses * kept + fresh.reuses, learnt.presence * kept + fresh.presence};
    if (learnt.reuses < kNegligible) learnt.reuses = 0;
    if (learnt.presence < kNegligible) learnt.presence = 0;
  }
  discard_fresh();
  for (size_t use_class = 0; use_class < kClasses; ++use_class) rank(use_class);
}

// By more than about two standard deviations: the workload has probably changed.
bool ReuseModel::Evidence::is_surprised_by(const Evidence& fresh) const {
  if (presence == 0) return false;
  const float share = fresh.presence / presence;
  const float expected = (reuses + 0.5F) * share;
  const float events = fresh.reuses + expected;
  const float error = fresh.reuses - expected;
  return events > 4 && error * error > 4 * events * (1 + share);
}

// Neighbouring ages lend some of their evidence. Where there is none, a guess that favours recent
// and frequent keys decides.
float ReuseModel::reuse_rate(size_t use_class, size_t step) const {
  constexpr float kNeighbourWeight = 0.3F;
  constexpr float kGuessWeight = 0.5F;  // In reuses.
  const size_t group = use_class * kAges + step;
  const float guess = (0.1F + 0.05F * float(use_class)) / (start_of(step) + 8);
  Evidence sum{learnt_[group].reuses + kGuessWeight,
               learnt_[group].presence + kGuessWeight / guess};
  const auto borrow = [&](const Evidence& neighbour) {
    sum.reuses += kNeighbourWeight * neighbour.reuses;
    sum.presence += kNeighbourWeight * neighbour.presence;
  };
  if (step > 0) borrow(learnt_[group - 1]);
  if (step + 1 < kAges) borrow(learnt_[group + 1]);
  return sum.reuses / sum.presence;
}

// A key is worth keeping through a lean age if a richer one follows, as in a loop. So, from the
// oldest age down, each joins the stretches after it for as long as that raises its density.
void ReuseModel::rank(size_t use_class) {
  // A hit on a frequent key promises more hits after it.
  const float promise = 1 + 0.05F * float(use_class);
  struct Stretch {
    float hits;
    float ticks;
    float unused;  // The share of keys that come through it without a hit.
  };
  std::array<Stretch, kAges> ahead;
  size_t count = 0;
  for (size_t step = kAges; step-- > kSparedAges;) {
    const float expected = reuse_rate(use_class, step) * ticks_in(step);
    const float unused = 1 / (1 + expected);
    Stretch stretch{expected * unused, ticks_in(step) * unused, unused};
    for (; count > 0; --count) {
      const Stretch& next = ahead[count - 1];
      if (next.hits * stretch.ticks <= stretch.hits * next.ticks) break;
      stretch = {stretch.hits + stretch.unused * next.hits,
                 stretch.ticks + stretch.unused * next.ticks, stretch.unused * next.unused};
    }
    ahead[count++] = stretch;
    worth_[use_class * kAges + step] = stretch.hits / stretch.ticks * promise;
  }
  // Above any density that keys can have. If one of these must go, it is the one used least.
  constexpr float kSparedWorth = 1e20F;
  std::fill_n(&worth_[use_class * kAges], kSparedAges, kSparedWorth * promise);
}

}  // namespace cowbell
