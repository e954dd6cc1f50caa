#include "server/features/keystats/sample_log.h"

#include <algorithm>
#include <utility>

#include "common/random.h"

namespace cowbell {

uint64_t SampleLog::next_step() { return step_ / 2 + random_.below(step_) + 1; }

void SampleLog::add(KeySample sample) {
  if (open_.size() == kMostPerPeriod) {
    halve(open_);
    step_ = std::clamp(open_weight_ / (kMostPerPeriod / 2), first_step_, step_ * 2);
  }
  open_weight_ += sample.weight;
  open_.push_back(std::move(sample));
}

// Merges the lightest two until half are left. One of each pair stays, by the odds of its weight.
void SampleLog::halve(std::vector<KeySample>& samples) {
  const auto heavier = [](const KeySample& left, const KeySample& right) {
    return left.weight > right.weight;
  };
  std::ranges::make_heap(samples, heavier);
  while (samples.size() > kMostPerPeriod / 2) {
    std::pop_heap(samples.begin(), samples.end(), heavier);
    KeySample lightest = std::move(samples.back());
    samples.pop_back();
    std::pop_heap(samples.begin(), samples.end(), heavier);
    const uint64_t weight = lightest.weight + samples.back().weight;
    if (random_.below(weight) < lightest.weight) samples.back() = std::move(lightest);
    samples.back().weight = weight;
    std::push_heap(samples.begin(), samples.end(), heavier);
  }
}

void SampleLog::close_period(uint64_t number) {
  step_ = std::max(first_step_, open_weight_ / kMostPerPeriod);
  open_weight_ = 0;
  if (open_.empty()) return;
  if (closed_.size() == kMostPeriods) closed_.pop_front();
  closed_.push_back({number, std::exchange(open_, {})});
}

void SampleLog::forget_up_to(uint64_t number) {
  while (!closed_.empty() && closed_.front().number <= number) closed_.pop_front();
}

void SampleLog::visit_after(uint64_t number, FunctionRef<void(const KeySample&)> visit) const {
  for (const Period& period : closed_) {
    if (period.number <= number) continue;
    for (const KeySample& sample : period.samples) visit(sample);
  }
}

}  // namespace cowbell
